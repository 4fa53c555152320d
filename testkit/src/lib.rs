//! Real servers, a fault proxy and the suite that every connector passes.
