//! What a loop is told about a watch that stops working. The loops pass it on to their drivers.

use anyhow::{Context, Result};
use jiff::Timestamp;
use quotum_api::Kind;
use quotum_client::{ApiServer, WatchEvent, Watches};
use quotum_cluster::{Cluster, Fault, Proxy, Request};
use quotum_reconcile::Watch;
use tokio::time::timeout;

use crate::fixture::PATIENCE;

pub fn a_watch_is_lost_until_it_has_caught_up(cluster: &Cluster) -> Result<()> {
    let proxy = Proxy::start(cluster, cluster.kubeconfig())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let api = ApiServer::connect(Some(proxy.kubeconfig().into()), None).await?;
        let mut watches = Watches::new(api, "");
        watches.follow(&[Watch::all(Kind::ResourceQuota)]);
        let mut next = async || loop {
            let event =
                timeout(PATIENCE, watches.next()).await?.context("the watches have ended")?;
            if matches!(
                event,
                WatchEvent::Changed(..) | WatchEvent::Lost(..) | WatchEvent::Current(_)
            ) {
                return anyhow::Ok(event);
            }
        };
        assert!(matches!(next().await?, WatchEvent::Current(_)));
        for status in [403, 404, 410, 500] {
            // A change comes first, so the renewal of the watch before it was no loss.
            cluster.kubectl(&["create", "quota", &format!("seen-{status}")])?;
            assert!(matches!(next().await?, WatchEvent::Changed(..)));

            let fault = proxy.inject(Fault::Status(status), Request::is_watch);
            proxy.cut(Request::is_watch);
            let WatchEvent::Lost(_, last_heard) = next().await? else {
                panic!("no loss at {status}")
            };
            assert!(last_heard <= Timestamp::now());
            let missed = format!("missed-{status}");
            cluster.kubectl(&["create", "quota", &missed])?;
            let asked = || proxy.requests(Request::is_watch).len();
            let before = asked();
            while asked() == before {
                tokio::time::sleep(PATIENCE / 1000).await;
            }
            drop(fault);

            let mut has_come = false;
            while let WatchEvent::Changed(object, _) = next().await? {
                has_come |= object.metadata().name.as_ref() == Some(&missed);
            }
            assert!(has_come, "the watch was regained before it had caught up, at {status}");
        }
        Ok(())
    })
}
