"""The aclnn-emu command."""
