//! The reconciler of the default queues.

mod hardware;
mod namespace;
mod objects;
mod platform;
mod record;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE};
use quotum_api::platform::KueueComponent;
use quotum_api::platform::names::{
    ADMIN_BINDING, COMPONENT, CONFIG_MAP, OPERATOR_CONFIG, VIEWER_ROLE,
};
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{
    Change, Context, Crd, Driver, Key, Name, Outcome, Reconciler, Step, Verb, Watch,
};

use crate::{Draft, Plan, Settings, operator};
pub use hardware::Hardware;
use namespace::NamespaceRecord;
use platform::Platform;
use record::{Record, Wanted};
use status::{ConditionText, StopReason};

/// Keeps the default queues in line with the component, the Nodes and the namespaces.
#[derive(Clone)]
pub struct BootstrapReconciler {
    own_namespace: String,
    is_needed: bool,
    component: Option<Box<KueueComponent>>,
    /// The last settings that were valid.
    settings: Settings,
    hardware: Hardware,
    platform: Platform,
    namespaces: BTreeMap<Arc<str>, NamespaceRecord>,
    records: BTreeMap<Key, Record>,
    /// Whether the plan has to be worked out again.
    is_stale: bool,
    plan: Result<Plan, StopReason>,
    /// The objects that should exist, apart from LocalQueues, of which there are many.
    wanted: BTreeMap<Key, Wanted>,
    /// The condition that reports on the conversion of the config map, while the component is `Unmanaged`.
    conversion: Option<ConditionText>,
    /// The queues that an earlier leader left, and when this one took over. They do not shrink at once, since what that
    /// leader saw of the Nodes is lost.
    inherited: Option<(BTreeSet<Key>, Timestamp)>,
    refused: BTreeSet<Key>,
    needs_report: bool,
}

impl BootstrapReconciler {
    pub fn driver(configuration: &Configuration, now: Timestamp) -> Box<Driver> {
        let reconciler = BootstrapReconciler {
            own_namespace: configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into(),
            is_needed: false,
            component: None,
            settings: Settings::default(),
            hardware: Hardware::default(),
            platform: Platform::default(),
            namespaces: BTreeMap::new(),
            records: BTreeMap::new(),
            is_stale: false,
            plan: Err(StopReason::Removed),
            wanted: BTreeMap::new(),
            conversion: None,
            inherited: None,
            refused: BTreeSet::new(),
            needs_report: false,
        };
        Box::new(Driver::new(reconciler, now))
    }
}

impl Reconciler for BootstrapReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Apply, Create, Delete, Patch, PatchStatus};
        let component =
            Watch::all(Kind::KueueComponent).crd(Crd::Prerequisite).writes(&[PatchStatus]);
        let made = |kind| Watch::all(kind).writes(&[Create, Patch, Delete]);
        let with_component = [
            Watch::all(Kind::OperatorCondition),
            Watch::named(Kind::OperatorConfig, OPERATOR_CONFIG).writes(&[Create, Patch]),
            Watch::named(Kind::ConfigMap, CONFIG_MAP),
            Watch::all(Kind::Auth),
            Watch::named(Kind::ClusterRole, VIEWER_ROLE).writes(&[Patch]),
            Watch::named(Kind::ClusterRoleBinding, ADMIN_BINDING).writes(&[Apply, Patch, Delete]),
            Watch::all(Kind::Namespace).writes(&[Patch]),
            Watch::all(Kind::Node),
            Watch::all(Kind::DaemonSet),
            Watch::all(Kind::Pod),
            made(Kind::Topology),
            made(Kind::ResourceFlavor),
            made(Kind::Cohort),
            made(Kind::ClusterQueue),
            made(Kind::LocalQueue),
        ];
        [component].into_iter().chain(with_component.map(|it| it.when(self.is_needed))).collect()
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        _: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        if Hardware::KINDS.contains(&key.kind) {
            return self.hardware.observe(&key.name, object);
        }
        match object {
            Object::KueueComponent(it) if *key.name.name == *COMPONENT => {
                self.component = Some(it.clone());
                (self.is_needed, self.is_stale) = (true, true);
            }
            Object::Namespace(it) => {
                let Some(record) = NamespaceRecord::of(it) else { return false };
                self.set_namespace(&key.name, Some(record), context);
            }
            _ if self.platform.observe(&key.name, object) => self.is_stale = true,
            _ => {
                let Some(record) = Record::of(object) else { return false };
                self.set_record(key, Some(record), context);
            }
        }
        true
    }

    fn forget(&mut self, key: &Key, context: &mut Context) {
        match key.kind {
            kind if Hardware::KINDS.contains(&kind) => self.hardware.forget(key),
            Kind::KueueComponent => (self.component, self.is_stale) = (None, true),
            Kind::Namespace => self.set_namespace(&key.name, None, context),
            _ if self.records.contains_key(key) => self.set_record(key, None, context),
            _ => {
                self.platform.forget(key);
                self.is_stale = true;
            }
        }
    }

    fn catch_up(&mut self, context: &mut Context) {
        let component = Name::global(COMPONENT).key(Kind::KueueComponent);
        if std::mem::take(&mut self.is_stale) | self.hardware.settle(&self.settings, context.now) {
            self.replan(context);
            self.needs_report = true;
        }
        context.work_queue.set_deadline(&component, self.hardware.next_shrink(&self.settings));
        if std::mem::take(&mut self.needs_report) {
            context.work_queue.mark_for_report(component, context.now);
        }
    }

    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        let is_removed = matches!(self.plan, Err(StopReason::Removed));
        let change = match key.kind {
            Kind::KueueComponent => return None,
            Kind::ClusterRoleBinding if is_removed => self.platform.bind_admins(None),
            Kind::ClusterQueue if is_removed => self.stop_following(key),
            _ if self.plan.is_err() => None,
            Kind::ClusterRoleBinding => self.platform.bind_admins(self.component.as_deref()),
            Kind::ClusterRole => self.platform.label_viewer_role(),
            Kind::Namespace => {
                self.namespaces.get(&key.name.name).and_then(|it| it.patch()).map(Change::Patch)
            }
            _ => self.object_step(key, context),
        };
        if change.is_none() && self.refused.remove(key) {
            self.needs_report = true;
        }
        change.map(Step::from)
    }

    fn report(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        (key.kind == Kind::KueueComponent).then(|| self.status_step(key, context.now))?
    }

    fn is_final(&mut self, key: &Key, outcome: &Outcome, _: Timestamp) -> bool {
        if *outcome == Outcome::Refused && key.kind != Kind::KueueComponent {
            self.needs_report |= self.refused.insert(key.clone());
        }
        false
    }
}

impl BootstrapReconciler {
    fn replan(&mut self, context: &mut Context) {
        let (was_running, earlier) = (self.plan.is_ok(), self.settings.clone());
        self.plan = self.make_plan(context.now);
        let mut drafts = self.convert_config_map().into_iter().collect::<Vec<_>>();
        if let Ok(plan) = &self.plan {
            drafts.extend(plan.hardware());
            drafts.extend(plan.quotas(|flavor| !self.is_being_replaced(flavor)));
            let queues = self.records.keys().filter(|it| it.kind == Kind::ClusterQueue);
            match &mut self.inherited {
                None => self.inherited = Some((queues.cloned().collect(), context.now)),
                Some((queues, _)) if earlier != self.settings => queues.clear(),
                Some(_) => {}
            }
        }
        let keyed = |it: &Draft| Some((Name::global(it.name()).key(it.kind), Wanted::of(it)?));
        let unwanted =
            std::mem::replace(&mut self.wanted, drafts.iter().filter_map(keyed).collect());
        self.wanted
            .keys()
            .chain(unwanted.keys())
            .for_each(|key| context.work_queue.mark(key.clone()));
        context.mark(Kind::ClusterRole, &Name::global(VIEWER_ROLE));
        context.mark(Kind::ClusterRoleBinding, &Name::global(ADMIN_BINDING));
        if was_running != self.plan.is_ok() || earlier != self.settings {
            self.records.keys().for_each(|key| context.work_queue.mark(key.clone()));
            self.namespaces.keys().for_each(|name| self.mark_namespace(name, context));
        }
    }

    fn make_plan(&mut self, now: Timestamp) -> Result<Plan, StopReason> {
        let component = self.component.as_ref().filter(|it| it.spec.is_active());
        let component = component.ok_or(StopReason::Removed)?;
        match (component.spec.is_unmanaged(), self.platform.has_operator()) {
            (false, true) => return Err(StopReason::OperatorAlreadyInstalled),
            (true, false) => return Err(StopReason::OperatorNotInstalled),
            _ => {}
        }
        self.settings =
            Settings::of(component).map_err(|it| StopReason::InvalidSettings(it.to_string()))?;
        self.hardware.settle(&self.settings, now);
        let plan = self.hardware.plan(&self.settings);
        plan.check().map_err(StopReason::InvalidSettings)?;
        Ok(plan)
    }

    /// The operator's configuration, unless it is to stay as it is.
    fn convert_config_map(&mut self) -> Option<Draft> {
        self.conversion = None;
        self.component.as_ref().filter(|it| it.spec.is_unmanaged() && self.plan.is_ok())?;
        let (namespace, text) =
            self.platform.config_map(&self.settings, &self.own_namespace).unzip();
        let converted = operator::convert(text.unwrap_or_default());
        self.conversion = Some(status::of_conversion(namespace, &converted));
        Some(Draft::new(Kind::OperatorConfig, OPERATOR_CONFIG, converted.ok()?.spec, String::new()))
    }
}
