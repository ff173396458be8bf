/* The section `responder`. */
#pragma once

struct responder_section {
	int count;
};
