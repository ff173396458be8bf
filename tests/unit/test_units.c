#include <errno.h>

#include "tests/unit/unit.h"

static void amounts_take_scales_and_sizes(void **state)
{
	static const struct {
		const char *text;
		__u64 amount;
		bool is_size;
	} cases[] = {
		{ "0", 0 },
		{ "010", 10 },
		{ "15k", 15000 },
		{ "1.5M", 1500000 },
		{ "18446744073709551615", UINT64_MAX },
		{ "64kB", 64000, true },
		{ "64 KB", 64000, true },
		{ "1MiB", 1048576, true },
		{ "10Mbit", 1250000, true },
		{ "1gbit", 125000000, true },
		{ "9000 bytes", 9000, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		__u64 amount;
		bool is_size;

		assert_accepted(amount_parse(cases[i].text, &amount, &is_size, &err), &err);
		assert_int_equal(amount, cases[i].amount);
		assert_int_equal(is_size, cases[i].is_size);
	}
}

static void bad_amounts_are_refused(void **state)
{
	static const struct refusal cases[] = {
		{ "", "not an amount" },
		{ "-1", "not an amount" },
		{ "1e3", "not an amount" },
		{ "0x10", "not an amount" },
		{ "1.", "not an amount" },
		{ "5m", "not an amount" },
		{ "10Mb", "not an amount" },
		{ "10Mbps", "not an amount" },
		{ "1.5", "not a whole number" },
		{ "12bit", "whole number of bytes" },
		{ "18446744073709551616", "too large" },
		{ "20000000T", "too large" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		__u64 amount;
		bool is_size;

		assert_refused(amount_parse(cases[i].text, &amount, &is_size, &err), &err,
			       &cases[i]);
	}
}

static void rates_are_read_exactly(void **state)
{
	static const struct {
		const char *text, *written;
		struct rate rate;
		bool is_size;
	} cases[] = {
		{ "100/s", "100/s", { 100, 1000 } },
		{ "30 / Minute", "30/min", { 30, 60000 } },
		{ "5/10s", "5/10s", { 5, 10000 } },
		{ "1/h", "1/hour", { 1, 3600000 } },
		{ "7/90m", "7/1h30m", { 7, 5400000 } },
		{ "1.5k/s", "1500/s", { 1500, 1000 } },
		{ "0.5/s", "1/2s", { 1, 2000 } },
		{ "2.50/s", "5/2s", { 5, 2000 } },
		{ "0.0/s", "0/s", { 0, 1000 } },
		{ "10Mbps", "10Mbit/s", { 1250000, 1000 }, true },
		{ "10MBps", "10MB/s", { 10000000, 1000 }, true },
		{ "100Gbit/s", "100Gbit/s", { 12500000000, 1000 }, true },
		{ "1MiB/s", "1MiB/s", { 1048576, 1000 }, true },
		{ "100bit/s", "25B/2s", { 25, 2000 }, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		struct rate rate;
		bool is_size;

		assert_accepted(rate_parse(cases[i].text, &rate, &is_size, &err), &err);
		assert_int_equal(rate.amount, cases[i].rate.amount);
		assert_int_equal(rate.period_ms, cases[i].rate.period_ms);
		assert_int_equal(is_size, cases[i].is_size);
		assert_string_equal(rate_format(rate, is_size).text, cases[i].written);
	}
}

static void bad_rates_are_refused(void **state)
{
	static const struct refusal cases[] = {
		{ "100", "not a rate" },
		{ "100/", "not a rate" },
		{ "/s", "not a rate" },
		{ "100ps", "not a rate" },
		{ "1/10", "not a rate" },
		{ "1/s/s", "not a rate" },
		{ "1/month", "not a rate" },
		{ "1/0s", "above zero" },
		{ "1/0.1ms", "above zero" },
		{ "1/50d", "too long" },
		{ "0.0000001/s", "too many decimals" },
		{ "99999999999999999999/s", "too large" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		struct rate rate;
		bool is_size;

		assert_refused(rate_parse(cases[i].text, &rate, &is_size, &err), &err, &cases[i]);
	}
}

static void every_written_rate_reads_back(void **state)
{
	static const __u64 odd[] = { 0, 1, 3, 125, 15625, 1953125, 244140625, UINT64_MAX };
	static const __u32 periods_ms[] = { 1, 999, 1000, 61001, 86400000, UINT32_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(odd) * 64 * 2; i++) {
		struct rate rate = { odd[i / 128] << i % 64,
				     periods_ms[i % ARRAY_SIZE(periods_ms)] };
		bool as_size = i / 64 % 2, is_size;
		struct error err;
		struct rate back;

		assert_accepted(rate_parse(rate_format(rate, as_size).text, &back, &is_size, &err),
				&err);
		assert_int_equal(back.amount, rate.amount);
		assert_int_equal(back.period_ms, rate.period_ms);
		assert_int_equal(is_size, as_size);
	}
}

static void a_rate_converts_only_to_a_whole_amount(void **state)
{
	__u64 amount;

	assert_int_equal(rate_convert((struct rate){ 120, 60000 }, 1000, &amount), 0);
	assert_int_equal(amount, 2);
	assert_int_equal(rate_convert((struct rate){ 90, 60000 }, 1000, &amount), -ERANGE);
	assert_int_equal(rate_convert((struct rate){ UINT64_MAX, 1 }, 2, &amount), -ERANGE);
}

static void durations_add_their_parts(void **state)
{
	static const struct {
		const char *text, *written;
		__u64 ms;
	} cases[] = {
		{ "250ms", "250ms", 250 }, { "1.5s", "1s500ms", 1500 },
		{ "600s", "10m", 600000 }, { "1h 30min", "1h30m", 5400000 },
		{ "7d", "7d", 604800000 },
	};
	static const struct refusal bad[] = {
		{ "", "not a duration" },     { "30", "not a duration" },
		{ "1h30", "not a duration" }, { "-1s", "not a duration" },
		{ "0s", "above zero" },	      { "1.5ms", "whole milli" },
		{ "3654d", "ten years" },     { "18446744073709551615d", "ten years" },
	};
	struct error err;
	__u64 ms;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_accepted(duration_parse(cases[i].text, &ms, &err), &err);
		assert_int_equal(ms, cases[i].ms);
		assert_string_equal(duration_format(ms).text, cases[i].written);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(duration_parse(bad[i].text, &ms, &err), &err, &bad[i]);
}

static void ports_are_sorted_and_merged(void **state)
{
	static const struct port_range merged[] = { { 0, 0 }, { 79, 100 }, { 65534, 65535 } };
	static const struct refusal bad[] = {
		{ "", "not a port" },	  { "80,", "not a port" },    { "65536", "not a port" },
		{ "80-", "not a port" },  { "http", "not a port" },   { "all,80", "not a port" },
		{ "80.0", "not a port" }, { "90-80", "ends before" },
	};
	struct ports ports;
	struct error err;

	assert_accepted(ports_parse("65535, 90-100,79,0,85,65534,80-89", &ports, &err), &err);
	assert_int_equal(ports.count, ARRAY_SIZE(merged));
	assert_memory_equal(ports.ranges, merged, sizeof(merged));
	assert_true(ports_contain(&ports, 79) && ports_contain(&ports, 100));
	assert_false(ports_contain(&ports, 78) || ports_contain(&ports, 101));

	assert_accepted(ports_parse("all", &ports, &err), &err);
	assert_int_equal(ports.count, 0);
	assert_true(ports_contain(&ports, 22));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(ports_parse(bad[i].text, &ports, &err), &err, &bad[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(amounts_take_scales_and_sizes),
		cmocka_unit_test(bad_amounts_are_refused),
		cmocka_unit_test(rates_are_read_exactly),
		cmocka_unit_test(bad_rates_are_refused),
		cmocka_unit_test(every_written_rate_reads_back),
		cmocka_unit_test(a_rate_converts_only_to_a_whole_amount),
		cmocka_unit_test(durations_add_their_parts),
		cmocka_unit_test(ports_are_sorted_and_merged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
