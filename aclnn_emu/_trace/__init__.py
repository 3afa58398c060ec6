"""Narration, the trace and its page. Only a run that asks for one of them imports this."""
