//! The connector against NebulaGraph or its stand-in, judged by the test kit's own client.

mod harness;
