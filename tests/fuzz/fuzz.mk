# The fuzzers, and the tests under sanitizers. They share one build, made by a second make.
SANITIZED := $(BUILD)/sanitized
# The check `function` is for C++ alone, and its runtime is not in a program that is linked as C.
SANITIZE := SANITIZING=1 BUILD=$(SANITIZED) CC=$(CLANG) CFLAGS='-O1 -g -fno-omit-frame-pointer \
	-fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link -fno-sanitize=function \
	-fno-sanitize-recover=all'
sanitized = $(patsubst $(BUILD)/%,$(SANITIZED)/%,$(1))

FUZZERS := $(call programs,tests/fuzz/fuzz_*.c)
FUZZ_NAMES := $(FUZZERS:$(BUILD)/tests/fuzz/fuzz_%=%)
FUZZ_SECONDS ?= 600

.PHONY: fuzzers fuzz fuzz-quick $(FUZZ_NAMES:%=fuzz-%) $(FUZZ_NAMES:%=fuzz-quick-%)

$(FUZZERS): %: %.o $(BUILD)/libxdplimit.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LDLIBS) -o $@

# It includes a source of the nginx module.
MODULE_FUZZER := $(BUILD)/tests/fuzz/fuzz_module
$(MODULE_FUZZER).o $(MODULE_FUZZER).tidy: private USER_FLAGS += $(NGINX_FLAGS)
$(MODULE_FUZZER).o: $(NGINX_BUILD)/Makefile

fuzzers:
	$(MAKE) $(SANITIZE) $(call sanitized,$(FUZZERS))

fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzz-quick: $(FUZZ_NAMES:%=fuzz-quick-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzzers
	tests/fuzz/run $(SANITIZED) $* -max_total_time=$(FUZZ_SECONDS)

$(FUZZ_NAMES:%=fuzz-quick-%): fuzz-quick-%: fuzzers
	tests/fuzz/run --fresh $(SANITIZED) $* -seed=1 -runs=20000

SANITIZED_TESTS ?= tests/unit \
	$(addprefix tests/e2e/cli/test_, bans.py check.py explain.py tuning.py \
		top.py::test_bad_input_is_refused top.py::test_one_top_bans_and_a_second_unbans) \
	$(addprefix tests/e2e/replay/test_, replay.py \
		why.py::test_two_floods_are_named_each_with_its_limit why.py::test_a_crowd_is_a_surge \
		suggest.py::test_service_ports_leave_out_ssh_replies_and_scans) \
	tests/e2e/gate/test_module.py tests/e2e/gate/test_answers.py \
	$(addprefix tests/e2e/service/test_, run.py events.py watch.py \
		adaptive.py::test_a_flood_is_not_learned adaptive.py::test_top_ranks_by_each_field \
		adaptive.py::test_a_capture_has_the_verdicts_at_a_bounded_rate \
		gate.py::test_nothing_that_a_client_sends_gets_it_past_the_gate \
		gate.py::test_top_ranks_requests_and_paths_as_text \
		gate_challenge.py::test_only_a_solved_and_unaltered_token_is_a_pass \
		cluster_bans.py::test_bans_and_timed_members_spread_and_are_lifted \
		cluster.py::test_counts_add_up_and_a_retry_counts_nothing \
		metrics.py::test_a_scrape_reports_traffic_rates_tables_and_bans \
		metrics.py::test_each_request_gets_its_status \
		overload.py::test_a_breaker_stays_open_across_a_reload_until_its_rule_goes \
		queue.py::test_replay_top_and_the_metrics_tell_the_same_story \
		responder.py::test_only_a_fresh_proof_from_its_own_address_passes \
		responder.py::test_a_page_is_reread_on_sighup_and_outlives_its_file_and_worker \
		state.py::test_a_file_of_version_1_opens)

ifdef SANITIZING
$(BUILD)/xdplimit $(UNIT_TESTS): $(BUILD)/tests/fuzz/sanitizers.o
# nginx has arrays with the names of a module's, around which ASan would put the module's red zones.
$(NGINX_MODULE): CPPFLAGS += -mllvm -asan-use-private-alias=1
endif

.PHONY: test-sanitized
test-sanitized:
	$(MAKE) $(SANITIZE) $(call sanitized,$(BUILD)/xdplimit $(NGINX_MODULE) $(UNIT_TESTS) $(E2E_TOOLS))
	NGINX_PRELOAD=$$($(CLANG) -print-file-name=libclang_rt.asan-$$(uname -m).so) \
		BUILD=$(SANITIZED) tests/fuzz/sanitized $(PYTHON) -m pytest $(SANITIZED_TESTS)

.PHONY: lint-fuzz
lint: lint-fuzz
lint-fuzz:
	shellcheck tests/fuzz/run tests/fuzz/sanitized
