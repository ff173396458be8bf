/* Fitting one signature to the excess of requests, and what it fits. */
#pragma once

#include "flood/requests/internal.h"

/* The search aims below MOST_USUAL_SHARE, since a sample may show less than there is. */
#define AIMED_USUAL_SHARE 0.006
#define LEAST_FLOOD_SAMPLES 25
#define ALL_FIELDS ((1U << REQ_FIELDS) - 1)

/* Each has a second's worth. */
struct request_sums {
	double requests, ms;
	double usual_requests, usual_ms;
	size_t samples, usual_samples;
};

/* Point N of the search is row N. */
struct request_inquiry {
	struct request_rows rows;
	struct traits traits;
	struct search search;
	struct request_costs costs;
	struct request_sums all;
	double duration_s;
	bool does_harm; /* so any rate may be a flood's */
};

void sums_add(struct request_sums *sums, const struct request_row *row);
/* Over the rows that fit the clauses of @fields. A usual one counts for each flood that it fits. */
struct request_sums sum_fitting(const struct request_inquiry *inquiry, __u32 fields);
/* Of the usual requests, or of their time if that is more. */
double usual_share(const struct request_inquiry *inquiry, struct request_sums sums);
double excess_ms(struct request_sums sums);

/* How many patterns or networks it lists for that field. */
int clause_values(const struct signature *signature, int field);
/* Whether its clause is a long list, which may fit the samples and not the next requests. */
bool is_brittle(const struct request_inquiry *inquiry, int field);

/* Sets the search to the best signature, which fits under @aim of the usual if one can. */
void inquiry_narrow(struct request_inquiry *inquiry, double aim);
