/* network: a port that loses or delays packets, a link that went down, a queue pair in error. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

/* A counter is rising if it grew by this much, and by this share of the port's packets. */
static const struct symptom {
	enum port_counter counter;
	int64_t count;
	double share;
	const char *cause, *noun, *advice;
} symptoms[] = {
	{ PORT_LINK_DOWNS, 1, 0, "link_flap", "losses of its link",
	  "Check this port's cable, its transceiver and the switch's log." },
	{ PORT_ERRORS, 10, 1e-6, "errors", "errors",
	  "Check this port's cable and transceiver, and the same counters at the switch." },
	{ PORT_RETRANSMITS, 10, 1e-4, "retransmits", "retransmits",
	  "Packets are lost on the way. Check the path's links and, on RoCE, its PFC and ECN settings." },
	{ PORT_CONGESTION, 100, 1e-2, "congestion", "signs of congestion",
	  "Look for other traffic on this path, and at how the job's hosts are spread over switches." },
	{ PORT_DROPS, 100, 1e-2, "drops", "dropped packets",
	  "Check the size of this port's rings (ethtool -g), and its flow control." },
};

static int64_t first_rise(const struct device *port, enum port_counter counter)
{
	vec_for_each(reading, &port->readings) {
		if (reading->sums[counter])
			return reading->start;
	}
	return 0;
}

static void report_port(struct report *report, const struct job_host *host,
			const struct device *port)
{
	struct reading total = device_total(port);
	double packets = (double)total.sums[PORT_TX_PACKETS] + (double)total.sums[PORT_RX_PACKETS];
	struct finding *finding = NULL;

	for (const struct symptom *at = symptoms; at < symptoms + ARRAY_SIZE(symptoms); at++) {
		int64_t count = total.sums[at->counter];

		if (finding || count < at->count || (double)count < at->share * packets)
			continue;
		/* Containers come and go with their interfaces. */
		if (at->counter == PORT_LINK_DOWNS && !port->rdma && packets == 0)
			continue;
		finding = add_finding(report, "network", SEVERITY_WARNING, at->cause, NULL);
		finding_began(finding, first_rise(port, at->counter), PRECEDENCE_HARDWARE);
		finding->host = say(report, "%s", host->name);
		finding->advice = at->advice;
		finding->summary =
			say(report,
			    "port %s of %s counted %s: %s in %s%s. The count is port-wide, "
			    "not only this job's.",
			    port->name, host->name, at->noun, format_count((uint64_t)count).text,
			    format_duration(total.end - total.start).text,
			    port->link_down ? ", and the link is still down" : "");
	}
	if (!finding)
		return;
	fact_text(report, finding, "port", port->name);
	fact_text(report, finding, "scope", "port-wide");
	fact_number(finding, "packets", (int64_t)MIN(packets, 9e18));
	for (const struct symptom *at = symptoms; at < symptoms + ARRAY_SIZE(symptoms); at++) {
		if (total.sums[at->counter])
			fact_number(finding,
				    at->counter == PORT_LINK_DOWNS ? "link_downs" : at->cause,
				    total.sums[at->counter]);
	}
	if (total.sums[PORT_XMIT_WAIT])
		fact_number(finding, "xmit_wait", total.sums[PORT_XMIT_WAIT]);
	if (port->inexact)
		fact_add(finding, "counts_too_low", FACT_BOOL, true);
}

void rule_network_ports(const struct job_host *host, struct report *report)
{
	const struct device *port;

	map_for_each(port, &host->ports)
		report_port(report, host, port);
}

void rule_network_queue_pairs(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	const struct job_process *first = NULL;
	const struct event *event;
	struct finding *finding;
	span_set ranks = { 0 };
	const char *what;
	int64_t qpn;

	vec_for_each(process, &context->job->processes) {
		if (!(*process)->verbs_failure)
			continue;
		ranks_add(&ranks, *process);
		if (!first || (*process)->verbs_failure->ts < first->verbs_failure->ts)
			first = *process;
	}
	if (!first)
		return;
	event = first->verbs_failure;
	what = *event_label(event, FIELD_EVENT) ? event_label(event, FIELD_EVENT)
						: event_label(event, FIELD_STATUS);
	qpn = event_int(event, FIELD_QPN, -1);
	finding = add_job_finding(context, "network", SEVERITY_ERROR, "qp_error", first);
	finding_began(finding, event_end(event), PRECEDENCE_STOPPED);
	finding->summary =
		say(report, "%s of %s failed with %s.",
		    qpn < 0 ? "an RDMA resource" : say(report, "queue pair %" PRId64, qpn),
		    say_who(report, first), what);
	finding->advice = "The fault can be at either end or between them. See whether the peer "
			  "died first, then check both ports' counters and links.";
	fact_number(finding, "qpn", qpn);
	fact_text(report, finding, "error", what);
	fact_text(report, finding, "ranks", say_list(report, &ranks));
	vec_free(&ranks);
}
