//! Kueue's feature gates: those that quotum reads, and how it behaves with regard to the others.

use super::{Configuration, Unhonoured};

macro_rules! gates {
    (on: $($on:ident)*; off: $($off:ident)*;) => {
        /// A feature gate that quotum honours at both its values. The defaults are those of Kueue v0.19.2.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Gate { $($on,)* $($off,)* }

        impl Gate {
            pub const ALL: &[Self] = &[$(Self::$on,)* $(Self::$off,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$on => stringify!($on),)* $(Self::$off => stringify!($off),)* }
            }

            pub fn is_on_by_default(self) -> bool {
                matches!(self, $(Self::$on)|*)
            }
        }
    };
}

gates! {
    on: AdmissionFairSharing AdmissionGatedBy AssignQueueLabelsForPods FairSharingPreemptWithinNominal
        FairSharingPrioritizeNonBorrowing FlavorFungibility LWSImmutableGroupSize LocalQueueMetrics
        MetricForWorkloadCreationLatency MetricsForCohorts PartialAdmission PrioritySortingWithinCohort
        QuotaCheckStrategy ReclaimablePods SkipReassignmentForPodOwnedWorkloads TASFailedNodeReplacement
        TASFailedNodeReplacementFailFast TASProfileMixed TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination
        TLSOptions TopologyAwareScheduling ValidateRayAndSparkJobUpdates VisibilityOnDemand;
    off: CustomMetricLabels DisableWaitForPodsReady PriorityBoost RejectUpdatesToCQWithInvalidOnFlavors
        UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability WorkloadPriorityClassDefaulting;
}

impl Configuration {
    pub fn is_on(&self, gate: Gate) -> bool {
        self.feature_gates.get(gate.name()).copied().unwrap_or(gate.is_on_by_default())
    }
}

const ON: &str = "quotum behaves as if the gate were on";
const OFF: &str = "quotum behaves as if the gate were off";

/// The gates whose feature quotum always has, and which decide who runs.
const ALWAYS_ON: &str = "ConfigurableResourceTransformations FinishOrphanedWorkloads \
    FlavorFungibilityPreserveScanProgress HierarchicalCohorts KueueDRARejectWorkloadsWhenDRADisabled LendingLimit \
    LocalQueueDefaulting ManagedJobsNamespaceSelector ManagedJobsNamespaceSelectorAlwaysRespected \
    ObjectRetentionPolicies PrioritizePreemptorWorkloads RecomputeAssignmentUponPreemptionTargetsOverlap \
    TASHandleOverlappingFlavors TASMultiLayerTopology TASRecomputeAssignmentWithinSchedulingCycle \
    TASReplaceMultipleFailedNodes WorkloadIdentifierAnnotations";
/// The gates whose feature quotum always has, and which decide nothing about admission.
const ALWAYS_ON_IN_DETAILS: &str = "PodIntegrationValidateGroupOwner PropagateBatchJobLabelsToWorkload \
    RemoveFinalizersWithStrictPatch SkipAncestorCheckForDeletedWorkloads SkipFinalizersForPodsSuspendedByParent \
    TASAssignmentsEncodingByHostnamePrefix TASValidateWorkloadSliceSize WorkloadValidateResourcesAreNonNegative \
    WorkloadValidationForPodSetMetadata";
/// The gates whose feature quotum lacks, and which decide who runs.
const ALWAYS_OFF: &str = "ConcurrentAdmission ConfigurablePreemptions DynamicQuotaOrchestration \
    DynamicResourceAllocation ElasticJobsViaWorkloadSlices ElasticJobsViaWorkloadSlicesForProvisioningRequests \
    ElasticJobsViaWorkloadSlicesWithTAS FailureRecoveryPolicy FairSharingRefill FastQuotaReleaseInPodIntegration \
    KueueDRADeviceFeasibility KueueDRAIntegration KueueDRAIntegrationConsumableCapacity \
    KueueDRAIntegrationDeviceTaints KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices \
    KueueDRAIntegrationPrioritizedList MultiKueue ProvisioningACC SchedulerLibraryIntegration \
    SchedulerTimestampPreemptionBuffer SparkApplicationIntegration TASBalancedPlacement \
    TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred TASTopologySpreading \
    WaitForPodsReadyMaxNotReady WaitForPodsReadyUnscheduledTimeout WorkloadLevelWaitForPodsReady";
/// The gates whose feature quotum lacks, and which decide nothing about admission by themselves.
const ALWAYS_OFF_IN_DETAILS: &str = "CleanupProvisioningRequestsOnEviction \
    DeferRayServiceFinalizationForRedisCleanup MultiKueueAdaptersForCustomJobs MultiKueueAllowInsecureKubeconfigs \
    MultiKueueClusterProfile MultiKueueIncrementalDispatcherConfig \
    MultiKueueIncrementalDispatcherRespectConfigOrder MultiKueueKubeConfigPathValidation \
    MultiKueueManagerQuotaAutomation MultiKueueOrchestratedPreemption MultiKueueRayInTreeAutoscaling \
    MultiKueueRedoAdmissionOnEvictionInWorker MultiKueueRemoteSpecSync MultiKueueWaitForWorkloadAdmitted \
    ShortWorkloadNames";
/// The gates that only change how fast Kueue works, or how it writes.
const INTERNAL: &str = "SchedulerLongRequeueInterval SchedulingEquivalenceHashing TASCacheNodeMatchResults \
    TASCacheTopologyTree TASCachingRemainingResources VectorizedResourceRequests WorkloadRequestUseMergePatch";

/// What happens instead, unless quotum behaves as the gate is set.
pub fn unhonoured_gate(name: &str, is_on: bool) -> Option<Unhonoured> {
    let is_in = |list: &str| list.split(' ').any(|it| it == name);
    let (instead, changes_decisions) = match name {
        _ if is_in(INTERNAL) || Gate::ALL.iter().any(|it| it.name() == name) => return None,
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

/// Reads one item of `--feature-gates`, such as `PartialAdmission=false`.
pub fn parse_gate(item: &str) -> Result<(String, bool), String> {
    let (name, value) = item.split_once('=').ok_or("write NAME=true or NAME=false")?;
    // These are the spellings that Go takes.
    match &*value.trim().to_lowercase() {
        "true" | "t" | "1" => Ok((name.trim().into(), true)),
        "false" | "f" | "0" => Ok((name.trim().into(), false)),
        _ => Err("the value must be true or false".into()),
    }
}
