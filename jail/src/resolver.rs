//! Keeping a statically linked rung from loading the host's name services.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Has glibc use only the services that are built into it. Any other that `nsswitch.conf` names
/// is a library for the host's own glibc, and may crash a program that carries another.
pub fn use_built_in_name_services() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both are C strings that last for ever. A failure leaves the host's settings.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
