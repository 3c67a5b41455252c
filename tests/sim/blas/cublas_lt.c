/* A stand-in for libcublasLt. Parameters after the last one that it uses are left out. */
#include <string.h>

#include "common.h"
#include "product.h"

#define HEURISTIC_RESULT_BYTES 96

struct layout {
	uint64_t rows, columns;
};

/* Of all that a caller describes, only the layouts make a difference. */
static char ignored;

size_t cublasLtGetVersion(void)
{
	return 130200;
}

int cublasLtMatrixLayoutCreate(struct layout **layout, int type, uint64_t rows, uint64_t columns)
{
	*layout = sim_allocate(sizeof(**layout));
	**layout = (struct layout){ rows, columns };
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatrixLayoutSetAttribute(struct layout *layout)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatrixLayoutDestroy(struct layout *layout)
{
	free(layout);
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulDescCreate(void **description)
{
	*description = &ignored;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulDescSetAttribute(void *description)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulDescDestroy(void *description)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulPreferenceCreate(void **preference)
{
	*preference = &ignored;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulPreferenceSetAttribute(void *preference)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulPreferenceDestroy(void *preference)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *description, void *a, void *b, void *c,
				   void *d, void *preference, int wanted, void *results, int *count)
{
	memset(results, 0, HEURISTIC_RESULT_BYTES);
	*count = 1;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasLtMatmul(void *handle, void *description, void *alpha, void *a, void *a_layout, void *b,
		   void *b_layout, void *beta, void *c, void *c_layout, void *d,
		   const struct layout *d_layout, void *algorithm, void *workspace,
		   size_t workspace_bytes, CUstream stream)
{
	return launch_product(d_layout->rows, d_layout->columns, stream);
}
