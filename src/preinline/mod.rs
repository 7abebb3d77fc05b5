//! The context-sensitive pre-inliner.
