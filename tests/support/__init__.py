"""Two ways into the C ABI for tests: ctypes in this process, and compiled programs."""
