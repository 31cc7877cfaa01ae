//! The only way out of a guest: the package gateway.
