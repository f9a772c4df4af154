//! The table of kinds, from which both `Kind` and `Object` are made.

/// Calls a macro with one row for each kind: its variant and type, then its name, plural,
/// `apiVersion` and scope.
macro_rules! kind_table {
    ($with:ident) => {
        $with! {
            ResourceFlavor(kueue::ResourceFlavor): "ResourceFlavor", "resourceflavors", KUEUE, Cluster;
            ClusterQueue(kueue::ClusterQueue): "ClusterQueue", "clusterqueues", KUEUE, Cluster;
            LocalQueue(kueue::LocalQueue): "LocalQueue", "localqueues", KUEUE, Namespaced;
            Cohort(kueue::Cohort): "Cohort", "cohorts", KUEUE, Cluster;
            Topology(kueue::Topology): "Topology", "topologies", KUEUE, Cluster;
            WorkloadPriorityClass(kueue::WorkloadPriorityClass): "WorkloadPriorityClass", "workloadpriorityclasses", KUEUE, Cluster;
            AdmissionCheck(kueue::AdmissionCheck): "AdmissionCheck", "admissionchecks", KUEUE, Cluster;
            Workload(kueue::Workload): "Workload", "workloads", KUEUE, Namespaced;
            QuotaGrant(grant::QuotaGrant): "QuotaGrant", "quotagrants", "quotum.dev/v1alpha1", Cluster;
            Configuration(config::Configuration): "Configuration", "configurations", "config.kueue.x-k8s.io/v1beta2", Cluster;
            Namespace(k8s::core::v1::Namespace): "Namespace", "namespaces", "v1", Cluster;
            Job(k8s::batch::v1::Job): "Job", "jobs", "batch/v1", Namespaced;
            PriorityClass(k8s::scheduling::v1::PriorityClass): "PriorityClass", "priorityclasses", "scheduling.k8s.io/v1", Cluster;
            LimitRange(k8s::core::v1::LimitRange): "LimitRange", "limitranges", "v1", Namespaced;
            ResourceQuota(k8s::core::v1::ResourceQuota): "ResourceQuota", "resourcequotas", "v1", Namespaced;
            RuntimeClass(k8s::node::v1::RuntimeClass): "RuntimeClass", "runtimeclasses", "node.k8s.io/v1", Cluster;
            Node(k8s::core::v1::Node): "Node", "nodes", "v1", Cluster;
            Pod(k8s::core::v1::Pod): "Pod", "pods", "v1", Namespaced;
            SgpuRackProfile(mokka::SgpuRackProfile): "SGPURackProfile", "sgpurackprofiles", MOKKA, Cluster;
            SgpuInventory(mokka::SgpuInventory): "SGPUInventory", "sgpuinventories", MOKKA, Cluster;
            SgpuRack(mokka::SgpuRack): "SGPURack", "sgpuracks", MOKKA, Cluster;
            SgpuRuntimePolicy(mokka::SgpuRuntimePolicy): "SGPURuntimePolicy", "sgpuruntimepolicies", MOKKA, Cluster;
            GpuResourceQuota(tensor_fusion::GpuResourceQuota): "GPUResourceQuota", "gpuresourcequotas", "tensor-fusion.ai/v1", Namespaced;
            WorkloadProfile(tensor_fusion::WorkloadProfile): "WorkloadProfile", "workloadprofiles", "tensor-fusion.ai/v1", Namespaced;
            ResourceQuotaDescriptor(descriptor::ResourceQuotaDescriptor): "ResourceQuotaDescriptor", "resourcequotadescriptors", DESCRIPTORS, Namespaced;
            ConfigMap(k8s::core::v1::ConfigMap): "ConfigMap", "configmaps", "v1", Namespaced;
            KueueComponent(platform::KueueComponent): "Kueue", "kueues", "components.platform.opendatahub.io/v1alpha1", Cluster;
            OperatorConfig(platform::Foreign): "Kueue", "kueues", "kueue.openshift.io/v1", Cluster;
            OperatorCondition(platform::Foreign): "OperatorCondition", "operatorconditions", "operators.coreos.com/v2", Namespaced;
            Auth(platform::Foreign): "Auth", "auths", "services.platform.opendatahub.io/v1alpha1", Cluster;
            ClusterRole(k8s::rbac::v1::ClusterRole): "ClusterRole", "clusterroles", RBAC, Cluster;
            ClusterRoleBinding(k8s::rbac::v1::ClusterRoleBinding): "ClusterRoleBinding", "clusterrolebindings", RBAC, Cluster;
            DaemonSet(k8s::apps::v1::DaemonSet): "DaemonSet", "daemonsets", "apps/v1", Namespaced;
            Lease(k8s::coordination::v1::Lease): "Lease", "leases", "coordination.k8s.io/v1", Namespaced;
        }
    };
}
