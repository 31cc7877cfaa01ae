//! A job's files: grants under a copy-on-write layer.
