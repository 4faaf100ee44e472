"""Reading an Ansible inventory, without Ansible. Nothing in it is ever run."""
