//! The frames that carry a terminal or pipes between a client and a job.
