/* The matrix multiplications of cuBLAS and cuBLASLt. */
#include "sources/registry.h"

/* clang-format off */
static const struct enum_name results[] = {
	{ 0, "CUBLAS_STATUS_SUCCESS" },           { 1, "CUBLAS_STATUS_NOT_INITIALIZED" },
	{ 3, "CUBLAS_STATUS_ALLOC_FAILED" },      { 7, "CUBLAS_STATUS_INVALID_VALUE" },
	{ 8, "CUBLAS_STATUS_ARCH_MISMATCH" },     { 11, "CUBLAS_STATUS_MAPPING_ERROR" },
	{ 13, "CUBLAS_STATUS_EXECUTION_FAILED" }, { 14, "CUBLAS_STATUS_INTERNAL_ERROR" },
	{ 15, "CUBLAS_STATUS_NOT_SUPPORTED" },    { 16, "CUBLAS_STATUS_LICENSE_ERROR" },
	{ 0 },
};

static const struct enum_name transposes[] = { { 0, "N" }, { 1, "T" }, { 2, "C" }, { 0 } };

static const struct enum_name types[] = {
	{ 0, "float32" }, { 1, "float64" }, { 2, "float16" }, { 3, "int8" }, { 4, "complex64" },
	{ 5, "complex128" }, { 6, "complex32" }, { 8, "uint8" }, { 10, "int32" }, { 14, "bfloat16" },
	{ 28, "float8e4m3" }, { 29, "float8e5m2" }, { 0 },
};

/* The handle, the shape and alpha. */
#define SHAPE(integer) \
	SKIP, ENUM(FIELD_TRANSA, transposes), ENUM(FIELD_TRANSB, transposes), integer(FIELD_M), integer(FIELD_N), integer(FIELD_K), SKIP

/* A matrix is a pointer and a leading dimension, with a type between them or a stride after. */
#define PLAIN(name)         SKIP, SKIP
#define STRIDED(name)       SKIP, SKIP, SKIP
#define TYPED(name)         SKIP, ENUM(name, types), SKIP
#define TYPED_STRIDED(name) SKIP, ENUM(name, types), SKIP, SKIP
#define OPERANDS(matrix)    matrix(FIELD_A_TYPE), matrix(FIELD_B_TYPE), SKIP, matrix(FIELD_C_TYPE)

#define GEMM(symbol, ...) { symbol, CATEGORY_GEMM, GROUP_HOT, END_RETURN, { __VA_ARGS__ } }
#define BATCHED(symbol, integer, matrix) GEMM(symbol, SHAPE(integer), OPERANDS(matrix), integer(FIELD_BATCH))
#define FAMILY(letter, suffix) \
	GEMM("cublas" letter "gemm" suffix, SHAPE(INT)), \
	BATCHED("cublas" letter "gemmBatched", INT, PLAIN), \
	BATCHED("cublas" letter "gemmStridedBatched", INT, STRIDED)

static const struct api_function functions[] = {
	FAMILY("S", "_v2"), FAMILY("D", "_v2"), FAMILY("C", "_v2"), FAMILY("Z", "_v2"), FAMILY("H", ""),
	GEMM("cublasSgemmEx",   SHAPE(INT),  OPERANDS(TYPED)),
	GEMM("cublasGemmEx",    SHAPE(INT),  OPERANDS(TYPED)),
	GEMM("cublasGemmEx_64", SHAPE(LONG), OPERANDS(TYPED)),
	BATCHED("cublasGemmBatchedEx",           INT,  TYPED),
	BATCHED("cublasGemmBatchedEx_64",        LONG, TYPED),
	BATCHED("cublasGemmStridedBatchedEx",    INT,  TYPED_STRIDED),
	BATCHED("cublasGemmStridedBatchedEx_64", LONG, TYPED_STRIDED),
	/* Its shape is inside opaque descriptors. */
	GEMM("cublasLtMatmul", SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP,
	     SKIP, SIZE(FIELD_WORKSPACE_BYTES), PTR(FIELD_STREAM)),
};
/* clang-format on */

static const struct api_table cublas_table = {
	.source = SOURCE_CUBLAS,
	API_FUNCTIONS(functions),
	.results = results,
	.libraries = (const char *const[]){ "libcublas.so*", "libcublasLt.so*", NULL },
	.device = "/proc/driver/nvidia",
};

const struct source cublas_source = { "cublas", .tables = { &cublas_table } };
