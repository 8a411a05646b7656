"""The memory guard, which makes Terraform save its state just before the kernel would kill it."""
