//! Routes a job to a tier and moves it up when it must climb.
