//! Following the `Kueue` component, which every replica has to know of, whether or not it leads.

use quotum_api::platform::ComponentSpec;
use quotum_api::platform::names::COMPONENT;
use quotum_api::{Kind, Object};
use quotum_client::{ApiServer, WatchEvent, Watches};
use quotum_reconcile::Watch;
use tokio::sync::watch;

/// Follows the component's spec, which is empty without one. Returns once that is known.
pub async fn follow(api: ApiServer) -> watch::Receiver<ComponentSpec> {
    let mut watches = Watches::new(api, "");
    watches.follow(&[Watch::named(Kind::KueueComponent, COMPONENT)]);
    let (publish, mut spec) = watch::channel(ComponentSpec::default());
    tokio::spawn(async move {
        while let Some(event) = watches.next().await {
            match event {
                WatchEvent::Changed(Object::KueueComponent(it), _) => {
                    _ = publish.send_replace(it.spec);
                }
                WatchEvent::Listed(_, names) if !names.is_empty() => {}
                WatchEvent::Listed(..) | WatchEvent::Deleted(..) | WatchEvent::NotInstalled(_) => {
                    _ = publish.send_replace(ComponentSpec::default());
                }
                // A right that is lost for a while changes nothing.
                WatchEvent::Forbidden(_) => publish.send_modify(|_| {}),
                _ => {}
            }
        }
    });
    _ = spec.changed().await;
    spec
}

/// Says whether to leave a Lease alone. Kueue's Lease is left to the operator's Kueue while the component is
/// `Unmanaged`.
pub struct StandAside(Option<watch::Receiver<ComponentSpec>>);

impl StandAside {
    pub const NEVER: Self = Self(None);

    pub fn to(component: watch::Receiver<ComponentSpec>) -> Self {
        Self(Some(component))
    }

    pub fn is_due(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.borrow().is_unmanaged())
    }

    /// Returns once [`is_due`](Self::is_due) gives this answer.
    pub async fn becomes(&mut self, due: bool) {
        let has_become = match &mut self.0 {
            Some(component) => component.wait_for(|it| it.is_unmanaged() == due).await.is_ok(),
            None => !due,
        };
        if !has_become {
            std::future::pending::<()>().await;
        }
    }
}
