#include "faults.h"

#include <stdatomic.h>
#include <string.h>

#include "common.h"
#include "device.h"
#include "sim.h"

static struct {
	_Atomic(const char *) function;
	CUresult error;
	atomic_int times;
} call_fault;

static _Atomic CUresult kernel_fault, sticky_error;
static _Atomic uint64_t broken_at = SIM_FOREVER;

void sim_fail(const char *function, int error, int times)
{
	call_fault.error = error;
	call_fault.times = times;
	call_fault.function = function;
}

void sim_hang(const char *function)
{
	sim_fail(function, FAULT_HANG, INT32_MAX);
}

void sim_fail_next_kernel(int error)
{
	kernel_fault = error;
}

void sim_hang_next_kernel(void)
{
	kernel_fault = FAULT_HANG;
}

CUresult faults_planted_result(const char *symbol)
{
	const char *function = call_fault.function;

	if (!function || strlen(function) != strcspn(symbol, "_") ||
	    strncmp(symbol, function, strlen(function)) != 0 || call_fault.times-- <= 0)
		return CUDA_SUCCESS;
	while (call_fault.error == FAULT_HANG)
		device_relax();
	return call_fault.error;
}

CUresult faults_result(const char *symbol)
{
	CUresult planted = faults_planted_result(symbol);

	return planted ? planted : faults_sticky_error();
}

CUresult faults_take_kernel_fault(void)
{
	return atomic_exchange(&kernel_fault, CUDA_SUCCESS);
}

void faults_break_device(CUresult error, uint64_t time)
{
	broken_at = sim_earlier(broken_at, time);
	sticky_error = error;
}

uint64_t faults_broken_at(void)
{
	return broken_at;
}

CUresult faults_sticky_error(void)
{
	CUresult error = sticky_error;

	return error && sim_now() >= broken_at ? error : CUDA_SUCCESS;
}
