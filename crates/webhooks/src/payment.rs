//! Asking admission who pays for a new job or pod.

use std::time::Duration;

use quotum_api::Object;
use quotum_api::jobs::Payment;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use crate::review::{Context, OwnedObject};

/// How long to wait for admission. The API server gives a webhook that fails open two seconds.
const TIMEOUT: Duration = Duration::from_millis(1500);
/// How far this replica's watches may be behind those of the object's controller.
const CATCHING_UP: Duration = Duration::from_millis(600);
const FIRST_PAUSE: Duration = Duration::from_millis(10);

pub struct PaymentQuestion {
    pub namespace: String,
    pub object: Object,
    /// Takes the answer, which is absent if an owner has not been seen.
    pub reply: oneshot::Sender<Option<Payment>>,
}

/// The answer to the review. A refusal is given only if it persists, since the watches may be behind.
pub async fn answer(
    owned: &OwnedObject,
    admission: &mpsc::Sender<PaymentQuestion>,
    context: &Context,
) -> String {
    let ask = async || {
        let (reply, answer) = oneshot::channel();
        let (namespace, object) = (owned.namespace().into(), owned.object.clone());
        admission.send(PaymentQuestion { namespace, object, reply }).await.ok()?;
        answer.await.ok()
    };
    let (started, mut pause, mut last) = (Instant::now(), FIRST_PAUSE, None);
    while let Ok(Some(payment)) = timeout_at(started + TIMEOUT, ask()).await {
        let is_final = matches!(payment, Some(Payment::Own | Payment::ByOwner));
        last = Some(payment);
        if is_final || started.elapsed() > CATCHING_UP {
            break;
        }
        sleep(pause).await;
        pause *= 2;
    }
    last.map_or_else(|| owned.answer_unasked(context), |it| owned.answer(it, context))
}
