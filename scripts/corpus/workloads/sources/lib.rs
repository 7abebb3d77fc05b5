//! Never built. Cargo only pins and downloads the dependencies, for the C and C++ sources that they bundle.
