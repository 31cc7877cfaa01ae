//! The recipe for the guest's kernel, initramfs and root image.
