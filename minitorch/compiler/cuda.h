/* What the generated CUDA calls. Each thread folds its share of a row, and then the block folds the shares. */

#ifndef INFINITY
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#endif

/* Unlike CUDA's fmax and fmin, these keep a NaN. */
#define maximum(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define minimum(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

template <typename T> __device__ T across_block(T share, bool peak) {
    __shared__ T shares[256];
    shares[threadIdx.x] = share;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) {
            T mine = shares[threadIdx.x], other = shares[threadIdx.x + half];
            shares[threadIdx.x] = peak ? maximum(mine, other) : mine + other;
        }
        __syncthreads();
    }
    T result = shares[0];
    __syncthreads();
    return result;
}

#define START_SUM(type, sum) type sum = 0
#define ADD_TO_SUM(sum, x) sum += x
#define FINISH_SUM(sum) across_block(sum, false)
#define ACCUMULATE(cell, x) atomicAdd(&cell, x)

#define START_PEAK(type, peak) type peak = -INFINITY
#define ADD_TO_PEAK(peak, x) peak = maximum(peak, x)
#define FINISH_PEAK(peak) across_block(peak, true)
