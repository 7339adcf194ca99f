"""Why a session does not count."""
