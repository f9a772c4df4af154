//! The reconcilers that run in a simulated cluster, and which objects each of them sees.

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::annotations::GPU_HOURS;
use quotum_api::config::Configuration;
use quotum_control::Control;
use quotum_gpu_quota::{GpuQuotaReconciler, Reservation};
use quotum_input::Manifest;
use quotum_reconcile::{Crd, Driver, Key, Name, Outcome, Ticket, Watch, Write};

use crate::Error;
use crate::api_server::{Changed, Store};

/// Admission, and the other reconcilers that the input has work for.
#[derive(Clone)]
pub struct Reconcilers {
    control: Control,
    admission_kinds: Vec<Kind>,
    others: Vec<OtherReconciler>,
}

#[derive(Clone)]
struct OtherReconciler {
    driver: Box<Driver>,
    kinds: Vec<Kind>,
}

/// The reconciler that a write is from.
#[derive(Clone, Copy)]
pub enum Author {
    Admission,
    Other(usize),
}

impl Reconcilers {
    /// Makes the reconcilers that the input has work for. As in a cluster, one has work only if there are objects of a
    /// kind that it declares to be a prerequisite. All but admission lead from the start.
    pub fn new(configuration: Configuration, manifests: &[Manifest], start: Timestamp) -> Self {
        let has = |kind| manifests.iter().any(|it| it.kind == kind);
        let kinds_of = |watches: Vec<Watch>| watches.iter().map(|it| it.kind).collect::<Vec<_>>();
        let all = [
            // No real pod can stray onto a virtual Node here, so they need no taint.
            quotum_fleet::FleetReconciler::driver(false, start),
            quotum_bootstrap::BootstrapReconciler::driver(&configuration, start),
            GpuQuotaReconciler::driver(&configuration, true, start),
            quotum_usage::RightsizingReconciler::driver(&configuration, start),
        ];
        let mut others = Vec::new();
        for mut driver in all {
            let watches = driver.reconciler().watches();
            if watches.iter().any(|it| it.crd == Crd::Prerequisite && has(it.kind)) {
                driver.lead();
                others.push(OtherReconciler { driver, kinds: kinds_of(watches) });
            }
        }

        let mut control = Control::new(configuration, start);
        control.defer_skipped();
        // A budget that comes later in the run counts what was spent before it.
        let mut of_queues =
            manifests.iter().filter(|it| matches!(it.kind, Kind::ClusterQueue | Kind::Cohort));
        if of_queues.any(|it| !it.value["metadata"]["annotations"][GPU_HOURS].is_null()) {
            control.expect_budget();
        }
        let admission: &Driver = &*control;
        let mut admission_kinds = kinds_of(admission.reconciler().watches());
        // A fleet can have very many Nodes, and without anything to admit they decide nothing.
        let to_admit =
            [Kind::ClusterQueue, Kind::Workload, Kind::GpuResourceQuota, Kind::KueueComponent];
        if !to_admit.into_iter().any(has) {
            admission_kinds.retain(|it| *it != Kind::Node);
        }
        Self { control, admission_kinds, others }
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    pub fn control_mut(&mut self) -> &mut Control {
        &mut self.control
    }

    pub fn advance(&mut self, now: Timestamp) {
        self.control.advance(now);
        for other in &mut self.others {
            other.driver.advance(now);
        }
    }

    /// Shows an object as it is now, or its deletion, to the reconcilers that watch its kind.
    pub fn observe(&mut self, changed: &Changed, store: &Store) -> Result<(), Error> {
        let key = &changed.key;
        if let Some((status, version)) = store.status_after(changed)
            && self.others.iter().all(|it| !it.kinds.contains(&key.kind))
            && self.control.observe_status(key, version, status)
        {
            return Ok(());
        }
        let object = store.decode(key).transpose();
        let object = object.map_err(|error| Error::Undecodable(key.clone(), error))?;
        let show = |driver: &mut Driver| match &object {
            Some(object) => driver.observe(object, None),
            None => driver.forget(key),
        };
        for other in self.others.iter_mut().filter(|it| it.kinds.contains(&key.kind)) {
            show(&mut other.driver);
        }
        if self.is_seen_by_admission(key, store) {
            show(&mut *self.control);
        }
        Ok(())
    }

    /// Tells the reconcilers what a row holds, which they would otherwise read from its Workload.
    pub fn set_gpu_reservation(&mut self, name: &Name, reservation: Reservation) {
        for other in &mut self.others {
            if let Some((reconciler, _)) = other.driver.downcast::<GpuQuotaReconciler>() {
                reconciler.set_reservation(name, reservation.clone());
            }
        }
        self.control.rows().set_gpu_reservation(name, reservation);
    }

    fn is_seen_by_admission(&self, key: &Key, store: &Store) -> bool {
        match key.kind {
            // A real cluster whose component is `Unmanaged` has a Kueue, whose part admission has
            // to play if questions about that cluster are to have answers.
            Kind::KueueComponent => !store.get(key).is_some_and(|it| store.is_from_elsewhere(it)),
            // A component can add kinds of job later, and nothing is listed again here.
            kind => kind.is_job() || self.admission_kinds.contains(&kind),
        }
    }

    /// The next write that changes something.
    pub fn next_write(&mut self) -> Option<(Author, Write)> {
        let of_other = self.next_of_others(Driver::next_write);
        of_other.or_else(|| Some((Author::Admission, self.control.next_write()?)))
    }

    /// The next write that only informs.
    pub fn next_report(&mut self) -> Option<(Author, Write)> {
        let of_other = self.next_of_others(|it| it.next_report(Timestamp::MAX));
        of_other.or_else(|| Some((Author::Admission, self.control.next_report(Timestamp::MAX)?)))
    }

    /// The next write of a reconciler other than admission. Those go first, since they make the Nodes that admission
    /// decides on.
    fn next_of_others(
        &mut self,
        next: impl Fn(&mut Driver) -> Option<Write>,
    ) -> Option<(Author, Write)> {
        let mut others = self.others.iter_mut().enumerate();
        others.find_map(|(at, other)| Some((Author::Other(at), next(&mut other.driver)?)))
    }

    /// Tells a reconciler that its write has been made.
    pub fn settle(&mut self, author: Author, target: &Key, ticket: Ticket) {
        let driver: &mut Driver = match author {
            Author::Admission => &mut *self.control,
            Author::Other(at) => &mut self.others[at].driver,
        };
        driver.settle(target, ticket, &Outcome::Superseded);
    }

    /// Drops the warnings that have piled up, since a run keeps no Events.
    pub fn drop_warnings(&mut self) {
        while self.control.next_warning().is_some() {}
        for other in &mut self.others {
            while other.driver.next_warning().is_some() {}
        }
    }

    pub fn refresh_others(&mut self) {
        for other in &mut self.others {
            other.driver.refresh();
        }
    }

    /// Whether a reconciler other than admission sets alarms for ever, as one that samples usage does.
    pub fn has_periodic(&self) -> bool {
        self.others.iter().any(|it| it.driver.reconciler().never_rests())
    }

    /// The next alarm of the reconcilers other than admission, among those that are `periodic` or those that are not.
    pub fn next_alarm_of_others(&self, periodic: bool) -> Option<Timestamp> {
        let drivers = self.others.iter().map(|it| &it.driver);
        let drivers = drivers.filter(|it| it.reconciler().never_rests() == periodic);
        drivers.filter_map(|it| it.wake_at()).min()
    }
}
