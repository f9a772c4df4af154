//! Runs the control plane in virtual time.
