//! Defaulting, validation and conversion for the API server.
