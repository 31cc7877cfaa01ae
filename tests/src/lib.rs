//! What the end-to-end tests share: the KVM lab and a package index.
