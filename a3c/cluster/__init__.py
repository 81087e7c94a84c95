"""Ray's launcher and transport, nothing more. Needs the `ray` extra."""
