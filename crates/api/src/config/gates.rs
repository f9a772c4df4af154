//! How quotum behaves with regard to each of Kueue's feature gates. It reads only one of them.

use super::{DISABLE_WAIT_FOR_PODS_READY, Unhonoured};

const ON: &str = "quotum behaves as if the gate were on";
const OFF: &str = "quotum behaves as if the gate were off";

/// The gates whose feature quotum always has, and which decide who runs.
const ALWAYS_ON: &str = "AdmissionFairSharing AdmissionGatedBy ConfigurableResourceTransformations \
    FairSharingPreemptWithinNominal FairSharingPrioritizeNonBorrowing FinishOrphanedWorkloads FlavorFungibility \
    FlavorFungibilityPreserveScanProgress HierarchicalCohorts KueueDRARejectWorkloadsWhenDRADisabled LendingLimit \
    LocalQueueDefaulting ManagedJobsNamespaceSelector ManagedJobsNamespaceSelectorAlwaysRespected \
    ObjectRetentionPolicies PartialAdmission PrioritizePreemptorWorkloads PrioritySortingWithinCohort \
    QuotaCheckStrategy ReclaimablePods TASFailedNodeReplacement TASFailedNodeReplacementFailFast \
    TASHandleOverlappingFlavors TASMultiLayerTopology TASProfileMixed TASRecomputeAssignmentWithinSchedulingCycle \
    TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination TopologyAwareScheduling WorkloadIdentifierAnnotations";
/// The gates whose feature quotum always has, and which decide nothing about admission.
const ALWAYS_ON_IN_DETAILS: &str = "AssignQueueLabelsForPods LWSImmutableGroupSize LocalQueueMetrics \
    MetricForWorkloadCreationLatency MetricsForCohorts PodIntegrationValidateGroupOwner \
    PropagateBatchJobLabelsToWorkload RemoveFinalizersWithStrictPatch SkipAncestorCheckForDeletedWorkloads \
    SkipFinalizersForPodsSuspendedByParent TASAssignmentsEncodingByHostnamePrefix TASValidateWorkloadSliceSize \
    ValidateRayAndSparkJobUpdates VisibilityOnDemand WorkloadValidateResourcesAreNonNegative \
    WorkloadValidationForPodSetMetadata";
/// The gates whose feature quotum lacks, and which decide who runs.
const ALWAYS_OFF: &str = "ConcurrentAdmission DynamicResourceAllocation ElasticJobsViaWorkloadSlices \
    ElasticJobsViaWorkloadSlicesWithTAS FailureRecoveryPolicy FastQuotaReleaseInPodIntegration KueueDRAIntegration \
    KueueDRAIntegrationConsumableCapacity KueueDRAIntegrationExtendedResource \
    KueueDRAIntegrationPartitionableDevices MultiKueue PriorityBoost ProvisioningACC \
    RecomputeAssignmentUponPreemptionTargetsOverlap SchedulerLibraryIntegration SchedulerTimestampPreemptionBuffer \
    SkipReassignmentForPodOwnedWorkloads SparkApplicationIntegration TASBalancedPlacement \
    TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred WorkloadPriorityClassDefaulting";
/// The gates whose feature quotum lacks, and which decide nothing about admission by themselves.
const ALWAYS_OFF_IN_DETAILS: &str = "CleanupProvisioningRequestsOnEviction CustomMetricLabels \
    DeferRayServiceFinalizationForRedisCleanup MultiKueueAdaptersForCustomJobs MultiKueueAllowInsecureKubeconfigs \
    MultiKueueClusterProfile MultiKueueIncrementalDispatcherConfig \
    MultiKueueIncrementalDispatcherRespectConfigOrder MultiKueueKubeConfigPathValidation \
    MultiKueueManagerQuotaAutomation MultiKueueOrchestratedPreemption MultiKueueRedoAdmissionOnEvictionInWorker \
    MultiKueueRemoteSpecSync MultiKueueWaitForWorkloadAdmitted RejectUpdatesToCQWithInvalidOnFlavors \
    ShortWorkloadNames TLSOptions UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability";
/// The gates that only change how fast Kueue works, or how it writes.
const INTERNAL: &str = "SchedulerLongRequeueInterval SchedulingEquivalenceHashing TASCacheNodeMatchResults \
    TASCacheTopologyTree TASCachingRemainingResources VectorizedResourceRequests WorkloadRequestUseMergePatch";

/// What happens instead, unless quotum behaves as the gate is set.
pub fn unhonoured_gate(name: &str, is_on: bool) -> Option<Unhonoured> {
    let is_in = |list: &str| list.split(' ').any(|it| it == name);
    let (instead, changes_decisions) = match name {
        DISABLE_WAIT_FOR_PODS_READY => return None,
        _ if is_in(INTERNAL) => return None,
        _ if is_in(ALWAYS_ON) || is_in(ALWAYS_ON_IN_DETAILS) => {
            (!is_on).then(|| (ON, is_in(ALWAYS_ON)))?
        }
        _ if is_in(ALWAYS_OFF) || is_in(ALWAYS_OFF_IN_DETAILS) => {
            is_on.then(|| (OFF, is_in(ALWAYS_OFF)))?
        }
        _ => ("quotum knows no gate of this name", true),
    };
    let setting = crate::FieldPath::root().key("featureGates").key(name);
    Some(Unhonoured { setting, instead: instead.into(), changes_decisions })
}
