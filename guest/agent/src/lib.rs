//! The guest's init and agent.
