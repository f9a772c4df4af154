//! The exports of Slurm's `sacct`.

mod export;
mod gang;
mod gpus;
mod id;
mod jobs;
mod lines;

pub(super) use export::{Export, STEP};
pub(super) use gpus::Gpus;
pub(super) use jobs::Jobs;
pub(super) use lines::Lines;
