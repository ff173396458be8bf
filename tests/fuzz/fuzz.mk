# The fuzzers, and the tests under sanitizers.
