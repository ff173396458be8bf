/* No test has most of these devices, so this holds the table to what the manual says of them. */
#include "kernel/attach/driver.h"
#include "tests/unit/unit.h"

static void drivers_restart_when_the_manual_says(void **state)
{
	static const char *const first[] = { "ixgbe", "i40e",	 "ice",	   "igb",
					     "ena",   "vmxnet3", "mlx4_en" };
	static const char *const always[] = { "bnxt_en", "igc", "qede", "gve" };

	for (size_t i = 0; i < ARRAY_SIZE(first); i++) {
		assert_true(driver_restarts(first[i], false, true));
		assert_true(driver_restarts(first[i], true, false));
		assert_false(driver_restarts(first[i], true, true));
	}
	for (size_t i = 0; i < ARRAY_SIZE(always); i++) {
		assert_true(driver_restarts(always[i], true, true));
		assert_false(driver_restarts(always[i], false, false));
	}
	assert_false(driver_restarts("virtio_net", false, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		drivers_restart_when_the_manual_says) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
