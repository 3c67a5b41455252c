// An ordinary CUDA program. It goes on after errors, so it makes the same calls without a GPU,
// and its exit status says whether they all worked.
#include <cuda_runtime.h>

namespace app
{
template <typename T> __global__ void scale(T *values, T factor)
{
	values[threadIdx.x] *= factor;
}
} // namespace app

__global__ void fill(float *values, int count)
{
	values[threadIdx.x % count] = 1;
}

int main()
{
	static float host[1024];
	float *values = nullptr;
	int failures = cudaMalloc(&values, sizeof(host)) != cudaSuccess;

	for (int i = 0; i < 3; i++)
		fill<<<dim3(2, 3, 4), dim3(5, 6, 7), 128>>>(values, 1024);
	for (int i = 0; i < 5; i++)
		app::scale<float><<<1, 32>>>(values, 2);
	failures += cudaMemcpy(host, values, sizeof(host), cudaMemcpyDeviceToHost) != cudaSuccess;
	failures += cudaDeviceSynchronize() != cudaSuccess;
	return failures != 0;
}
