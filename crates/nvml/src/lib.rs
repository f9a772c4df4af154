//! `libnvidia-ml.so.1` for simulated GPUs.
//!
//! Every call answers from the file that `quotum agent` keeps, and from the clock. All `unsafe`
//! code is in `boundary`, and the functions in `calls` are written without it.

#[macro_use]
mod boundary;
mod calls;
mod device;
mod driver;
mod error;
mod layouts;
