//! The head: the one ConfigMap that changes, and so the point at which anything counts as recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::codec::{self, Unread};
use super::columns::StoredPage;
use super::{Role, checksum, config_map};
use crate::gpu_time::Millionths;
use crate::meter::{Job, Stretch};
use crate::names::{CONTINUED_IN_KEY, HEAD, STATE_KEY, TOTALS_KEY};
use crate::{
    Account, Checkpoint, GpuTime, Holding, JobId, Millis, Page, RunId, Shares, Totals, UsedTime,
};

/// The most bytes that go in one ConfigMap, which may hold 1 MiB.
const MAX_BYTES: usize = 960_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// When the ledger began, or the start of its oldest page once older ones have expired.
    pub since: Millis,
    /// The end of the time that a simulation reconstructed from Workloads, if it did.
    pub estimated_until: Option<Millis>,
    /// The name of the zone in which days turn.
    pub time_zone: String,
    pub checkpoint: Checkpoint,
    /// The closed pages that may not have a ConfigMap of their own yet.
    pub unfiled: Vec<Page>,
    pub running: Vec<RunningPod>,
    /// What was borrowed shortly before the checkpoint.
    pub shares: Vec<Shares>,
    /// The pods whose end was counted shortly before the checkpoint.
    pub recent: Vec<u64>,
    /// The earliest start of a pod that is known and not yet counted. A gap after this head begins there.
    pub uncounted_since: Option<Millis>,
}

/// What a pod was charged at the checkpoint. Its Workload, its owners and its Node may be gone after a restart.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningPod {
    /// The digest of its UID.
    pub id: u64,
    pub job: JobId,
    pub holding: Holding,
    /// When it ceased to count, if that was only because it was overdue.
    pub overdue: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredHead {
    since: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    estimated_until: Option<Millis>,
    time_zone: String,
    previous: Millis,
    open: StoredPage,
    unfiled: Vec<StoredPage>,
    accounts: Vec<Arc<Account>>,
    jobs: Vec<StoredJob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shares: Vec<Shares>,
    recent: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uncounted_since: Option<Millis>,
}

/// A job, with each account as its position in the head's list.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredJob {
    id: JobId,
    run: RunId,
    evicted: Option<RunId>,
    over: bool,
    last_held: Vec<(usize, Millis)>,
    stretches: Vec<(Millis, usize, Millis, Millis, GpuTime, GpuTime)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pods: Vec<(u64, usize, RunId, Millionths, Option<Millis>)>,
}

impl Head {
    /// The time up to which the ledger has counted.
    pub fn until(&self) -> Millis {
        self.checkpoint.open.time.end
    }

    /// The ConfigMaps of the head. A state that is too large continues in others, which come first, since they have
    /// to exist before the head names them.
    pub fn to_objects(&self, totals: &Totals, namespace: &str) -> Vec<ConfigMap> {
        let state = codec::pack(&self.stored());
        // Without totals, admission says that it does not know what was spent.
        let totals = Some(totals.pack()).filter(|it| it.len() < MAX_BYTES);
        let room = MAX_BYTES - totals.as_ref().map_or(0, Vec::len);
        let (first, rest) = state.split_at(room.min(state.len()));
        let continuation = |bytes: &[u8]| {
            let name = format!("{HEAD}-state-{}", checksum(bytes));
            config_map(&name, namespace, Role::State, STATE_KEY, bytes.into())
        };
        let mut all: Vec<_> = rest.chunks(MAX_BYTES).map(continuation).collect();
        let names: Vec<_> = all.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
        let mut head = config_map(HEAD, namespace, Role::Head, STATE_KEY, first.into());
        head.data.get_or_insert_default().extend([
            ("until".into(), self.until().timestamp().to_string()),
            (CONTINUED_IN_KEY.into(), names.join(" ")),
        ]);
        let totals = totals.map(|it| (TOTALS_KEY.into(), ByteString(it)));
        head.binary_data.get_or_insert_default().extend(totals);
        all.push(head);
        all
    }

    /// Reads the head. `find` looks up the ConfigMaps in which it continues.
    pub fn read<'a>(
        head: &ConfigMap,
        find: impl Fn(&str) -> Option<&'a ConfigMap>,
    ) -> Result<Self, Unread> {
        let mut state = codec::bytes(head, STATE_KEY)?.to_vec();
        for name in Self::continuations(head) {
            let part = find(name).ok_or_else(|| Unread::damaged(format!("{name} is missing")))?;
            state.extend(codec::bytes(part, STATE_KEY)?);
        }
        Self::restore(codec::unpack(&state)?).map_err(Unread::damaged)
    }

    pub(crate) fn continuations(head: &ConfigMap) -> impl Iterator<Item = &str> {
        codec::text(head, CONTINUED_IN_KEY).unwrap_or_default().split_whitespace()
    }

    fn stored(&self) -> StoredHead {
        let (mut accounts, mut positions) = (Vec::new(), HashMap::default());
        let mut position = |account: &Arc<Account>| {
            *positions.entry(account.clone()).or_insert_with(|| {
                accounts.push(account.clone());
                accounts.len() - 1
            })
        };
        // Jobs of one account lie together, which compresses better than the order of their ids.
        let mut jobs: Vec<_> = self.checkpoint.jobs.iter().collect();
        jobs.sort_by_key(|(_, job)| job.last_held.first().map(|(account, _)| account));
        let mut pods = HashMap::<_, Vec<_>>::default();
        self.running.iter().for_each(|it| pods.entry(it.job).or_default().push(it));
        let jobs = jobs.into_iter().map(|(id, job)| StoredJob {
            id: *id,
            run: job.run,
            evicted: job.evicted,
            over: job.is_over,
            last_held: job.last_held.iter().map(|(it, at)| (position(it), *at)).collect(),
            stretches: (job.stretches.iter())
                .map(|Stretch { period, account, time, used }| {
                    (*period, position(account), time.start, time.end, used.held, used.borrowed)
                })
                .collect(),
            pods: (pods.get(id).into_iter().flatten())
                .map(
                    |RunningPod {
                         id, holding: Holding { account, gpus, run }, overdue, ..
                     }| {
                        (*id, position(account), *run, (*gpus).into(), *overdue)
                    },
                )
                .collect(),
        });
        StoredHead {
            jobs: jobs.collect(),
            accounts,
            since: self.since,
            estimated_until: self.estimated_until,
            time_zone: self.time_zone.clone(),
            previous: self.checkpoint.previous,
            open: (&self.checkpoint.open).into(),
            unfiled: self.unfiled.iter().map(Into::into).collect(),
            shares: self.shares.clone(),
            recent: self.recent.clone(),
            uncounted_since: self.uncounted_since,
        }
    }

    fn restore(stored: StoredHead) -> Result<Self, &'static str> {
        let StoredHead { since, estimated_until, previous, open, unfiled, accounts, .. } = stored;
        let account = |at: usize| accounts.get(at).cloned().ok_or("a job has no account");
        let (mut jobs, mut running) = (BTreeMap::new(), Vec::new());
        for StoredJob { id, run, evicted, over, last_held, stretches, pods } in stored.jobs {
            let mut job = Job { run, evicted, is_over: over, ..Job::default() };
            for (at, time) in last_held {
                job.last_held.push((account(at)?, time));
            }
            for (period, at, start, end, held, borrowed) in stretches {
                let used = UsedTime { held, borrowed, lost: GpuTime::ZERO };
                job.stretches.push(Stretch {
                    period,
                    account: account(at)?,
                    time: start..end,
                    used,
                });
            }
            for (pod, at, run, gpus, overdue) in pods {
                let holding = Holding { account: account(at)?, gpus: gpus.into(), run };
                running.push(RunningPod { id: pod, job: id, holding, overdue });
            }
            jobs.insert(id, job);
        }
        Ok(Self {
            since,
            estimated_until,
            time_zone: stored.time_zone,
            checkpoint: Checkpoint { open: open.try_into()?, previous, jobs },
            unfiled: unfiled.into_iter().map(Page::try_from).collect::<Result<_, _>>()?,
            running,
            shares: stored.shares,
            recent: stored.recent,
            uncounted_since: stored.uncounted_since,
        })
    }
}
