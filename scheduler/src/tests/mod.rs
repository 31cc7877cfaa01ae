//! Tests of the state machines, on scripted tiers.
