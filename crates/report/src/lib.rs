//! Turns a snapshot of a stopped GPU into a diagnosis, as text, JSON or a core file.
