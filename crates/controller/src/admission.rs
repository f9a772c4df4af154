//! The loop of admission. Unlike the other reconcilers, it also watches while it stands by, so that
//! it can answer the webhooks and take over quickly.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::jobs::Registration;
use quotum_api::platform::ComponentSpec;
use quotum_api::tensor_fusion::Rules;
use quotum_client::{ApiServer, WatchEvent};
use quotum_control::Control;
use quotum_webhooks::PaymentQuestion;
use quotum_webhooks::review::{Namespaces, SharedNamespaces};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::info;

use crate::faults::Ability;
use crate::feed::Feed;
use crate::health::Health;
use crate::lease::LeaseTerm;
use crate::metrics::{Metrics, Role, Scrape};
use crate::wake_delay::WakeDelay;
use crate::write_check::WriteCheck;
use crate::writer::Writer;

/// How long the engine may run before what it has decided is sent.
const DECIDING_SLICE: Duration = Duration::from_millis(5);
/// How long a round may run before it is cut short, since webhooks wait for this thread.
const LONGEST_ROUND: Duration = Duration::from_secs(2);
const DRAINING_TIMEOUT: Duration = Duration::from_secs(5);
const SETTLING_POLL: Duration = Duration::from_secs(1);

/// A question to admission, which is asked between decisions once the watches have synced.
pub type Question = Box<dyn FnOnce(&Control) + Send>;

/// The channels between admission and the other threads.
pub struct Channels {
    pub scrapes: mpsc::Receiver<Scrape>,
    pub questions: mpsc::Receiver<Question>,
    pub payments: mpsc::Receiver<PaymentQuestion>,
    pub registration: watch::Receiver<Option<Registration>>,
    pub component: watch::Receiver<ComponentSpec>,
    /// Publishes the default queues to the webhooks.
    pub namespaces: SharedNamespaces,
    /// Publishes the GPU quotas' rules to the webhooks, once the watches have synced.
    pub gpu_rules: watch::Sender<Option<Arc<Rules>>>,
}

pub struct Stopped {
    /// Whether no write can still take effect.
    pub is_settled: bool,
}

pub struct Admission {
    api: ApiServer,
    configuration: Configuration,
    lease_term: watch::Receiver<Option<LeaseTerm>>,
    health: Arc<Health>,
    channels: Channels,
    /// The catalog's count of default queue changes when the webhooks were last told the default queues.
    shared_changes: Option<u64>,
    metrics: Option<Metrics>,
    control: Control,
    feed: Feed,
    writer: Writer,
    writes: WriteCheck,
    /// A signal that changes if the clock has stepped since `control` was made.
    steps: watch::Receiver<()>,
    /// The term of the Lease under which the watches were started.
    term: Option<u64>,
}

impl Admission {
    pub fn new(
        api: ApiServer,
        configuration: Configuration,
        lease_term: watch::Receiver<Option<LeaseTerm>>,
        health: Arc<Health>,
        channels: Channels,
    ) -> Self {
        let reporter = health.admission.faults.reporter("admission", Ability::None);
        let own_namespace = configuration.namespace.as_deref().unwrap_or_default();
        Self {
            feed: Feed::new(api.clone(), own_namespace, reporter.clone()),
            writes: WriteCheck::new(api.clone(), reporter, own_namespace)
                .only_of_status(Kind::Workload),
            steps: quotum_clock::steps(),
            metrics: Metrics::new(&configuration),
            control: Control::new(configuration.clone(), quotum_clock::now()),
            writer: Writer::new(api.clone()),
            term: None,
            api,
            configuration,
            lease_term,
            health,
            channels,
            shared_changes: None,
        }
    }

    pub async fn run(
        mut self,
        wake_delay: &WakeDelay,
        mut stopping: oneshot::Receiver<()>,
    ) -> Result<Stopped> {
        let alarm = sleep_until(Instant::now());
        tokio::pin!(alarm);
        let mut step_alarm = self.steps.clone();
        loop {
            self.control.advance(quotum_clock::now());
            let lease_term = self.follow_lease();
            let mut wake_at = None;
            if let Some(lease_term) = lease_term {
                self.act(lease_term);
                wake_at = self.writer.wake_at(&*self.control);
            }
            if let Some(at) = wake_at {
                alarm.as_mut().reset(at);
            }
            wake_delay.set_expected_wait(self.writer.expected_wait());
            tokio::select! {
                biased;
                _ = &mut stopping => return Ok(self.drain().await),
                Some(reply) = self.channels.scrapes.recv() => self.scrape(reply),
                Some(answer) = self.writer.next_answer() => {
                    self.control.advance(quotum_clock::now());
                    self.writer.settle(answer, &mut *self.control, &mut self.writes);
                }
                Some(event) = self.feed.next() => self.read(event)?,
                Some(question) = self.channels.payments.recv(), if self.feed.watches().have_synced() => {
                    self.control.advance(quotum_clock::now());
                    self.answer(question);
                }
                Ok(()) = self.channels.registration.changed() => {}
                Ok(()) = self.channels.component.changed() => {}
                Ok(()) = self.lease_term.changed() => {}
                Ok(()) = step_alarm.changed() => {}
                () = sleep(SETTLING_POLL), if self.has_time_stepped() => {}
                Some(ask) = self.channels.questions.recv(), if self.feed.watches().have_synced() => ask(&self.control),
                () = tokio::task::yield_now(), if lease_term.is_some() && self.control.decision_due() => {}
                () = &mut alarm, if wake_at.is_some() => {}
            }
        }
    }

    /// Follows the Lease, and returns its term once everything has been seen under it.
    fn follow_lease(&mut self) -> Option<LeaseTerm> {
        let lease_term = self.lease_term.borrow_and_update().filter(LeaseTerm::is_running);
        let term = lease_term.map(|it| it.term);
        let has_time_stepped = self.has_time_stepped();
        // Within a term, only our own knowledge of the writes under way keeps their quota charged.
        if has_time_stepped && term == self.term && !self.writer.is_settled() {
            return None;
        }
        if term != self.term || has_time_stepped {
            if self.control.is_leading() || has_time_stepped {
                // What was decided and not written means nothing to the next leader, or to us.
                self.steps = quotum_clock::steps();
                self.control = Control::new(self.configuration.clone(), quotum_clock::now());
                (self.writer, self.shared_changes) = (Writer::new(self.api.clone()), None);
            }
            // Only a fresh list is sure to show the last leader's last admission.
            self.feed.stop();
            self.term = term;
        }
        // The kinds that came with these may not have been asked for again yet.
        if self.feed.watches().have_gained_essentials() && !self.control.is_leading() {
            self.feed.stop();
        }
        self.feed.follow(&*self.control);
        if !self.feed.watches().have_synced() {
            return None;
        }
        self.share_with_webhooks();
        self.health.mark_synced();
        if lease_term.is_some() && !self.control.is_leading() && self.feed.watches().are_complete()
        {
            info!("admitting");
            if self.metrics.is_some() {
                self.control.keep_milestones();
            }
            self.control.lead();
        }
        if self.control.is_leading() { lease_term } else { None }
    }

    fn has_time_stepped(&self) -> bool {
        self.steps.has_changed().unwrap_or_default()
    }

    fn share_with_webhooks(&mut self) {
        self.control.set_registration(self.channels.registration.borrow_and_update().as_ref());
        self.control.set_component(&self.channels.component.borrow_and_update());
        let changes = self.control.catalog().default_queue_changes();
        if self.shared_changes.replace(changes) != Some(changes) {
            self.channels.namespaces.set(Namespaces {
                default_queues: self
                    .control
                    .catalog()
                    .default_queues()
                    .map(|(name, queue)| (name.into(), queue))
                    .collect(),
                default_priority_class: self.control.catalog().default_priority_class(),
                are_left_to_kueue: self.control.catalog().stands_aside(),
            });
        }
        let rules = self.control.gpu_rules();
        let is_known = |known: &Option<_>| known.as_ref().is_some_and(|it| Arc::ptr_eq(it, rules));
        if !is_known(&self.channels.gpu_rules.borrow()) {
            self.channels.gpu_rules.send_replace(Some(rules.clone()));
        }
        // A webhook waits for these, and a busy watch would otherwise keep them from their turn.
        while let Ok(question) = self.channels.payments.try_recv() {
            self.answer(question);
        }
    }

    fn answer(&mut self, PaymentQuestion { namespace, object, reply }: PaymentQuestion) {
        if !reply.is_closed() {
            _ = reply.send(self.control.payment_for(&namespace, &object));
        }
    }

    fn read(&mut self, first: WatchEvent) -> Result<()> {
        let refusal = self.feed.deliver(first, &mut *self.control, &mut self.writer);
        // Later on it is more likely an accident, and quitting would stop the webhooks.
        if let Some(failure) = refusal
            && !self.health.has_synced()
        {
            bail!(failure);
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.count_milestones(&mut self.control);
        }
        Ok(())
    }

    fn act(&mut self, lease_term: LeaseTerm) {
        let started = Instant::now();
        while self.control.decision_due() && started.elapsed() < DECIDING_SLICE {
            let round_started = Instant::now();
            let has_time = || round_started.elapsed() < LONGEST_ROUND;
            self.control.decide(&has_time);
            if let Some(metrics) = &mut self.metrics {
                metrics.count_cycle(self.control.decisions(), round_started.elapsed());
            }
        }
        self.writer.send(&mut *self.control, lease_term);
    }

    fn scrape(&mut self, reply: Scrape) {
        let role = match self.term {
            _ if !self.configuration.leader_election.leader_elect => Role::Standalone,
            Some(_) => Role::Leader,
            None => Role::Follower,
        };
        if let Some(metrics) = &mut self.metrics {
            _ = reply.send(metrics.page(&self.control, role, self.writer.events.dropped));
        }
    }

    /// Waits for the writes under way, and sends the Events that they lead to.
    async fn drain(mut self) -> Stopped {
        let finish = async {
            while let Some(answer) = self.writer.next_answer().await {
                self.writer.settle(answer, &mut *self.control, &mut self.writes);
                let lease_term = *self.lease_term.borrow();
                if let Some(lease_term) = lease_term {
                    self.writer.send_events(lease_term);
                }
            }
        };
        _ = timeout(DRAINING_TIMEOUT, finish).await;
        Stopped { is_settled: self.writer.is_settled() }
    }
}
