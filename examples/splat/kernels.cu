// A splat is six floats: its centre in pixels, the three entries of its inverse covariance, and its opacity. A tile's
// splats, nearest first, are blended in one or more pieces; a block takes one piece, and a thread one pixel.
constexpr int kSide = 16;
constexpr int kPixels = kSide * kSide;
constexpr int kBatch = 128;
constexpr int kCameraChannels = 3;
constexpr int kLidarChannels = 48;
constexpr float kFaintest = 1.0F / 255;
constexpr unsigned kWholeWarp = 0xffffffff;

/// A pose is a position and a unit quaternion. `keys` has `count` of them for each actor.
extern "C" __global__ void interpolate_poses(const float* keys, int actors, int count, int index, float blend,
                                             float* poses) {
  const int actor = blockIdx.x * blockDim.x + threadIdx.x;
  if (actor >= actors) return;
  const float* from = keys + 7 * (actor * count + index);
  const float* to = from + 7;
  float cosine = 0;
  for (int i = 3; i < 7; ++i) cosine += from[i] * to[i];
  const float angle = acosf(fminf(fabsf(cosine), 0.99999F));
  const float first = sinf((1 - blend) * angle) / sinf(angle);
  const float second = copysignf(sinf(blend * angle) / sinf(angle), cosine);
  for (int i = 0; i < 3; ++i) poses[7 * actor + i] = from[i] + blend * (to[i] - from[i]);
  for (int i = 3; i < 7; ++i) poses[7 * actor + i] = first * from[i] + second * to[i];
}

/// Writes a sort key (tile, then depth) for each tile in each splat's box, as far as there is room.
extern "C" __global__ void list_pairs(const int* boxes, const float* depths, const long long* ends, int splats,
                                      int columns, int room, long long* keys, int* owners) {
  const int splat = blockIdx.x * blockDim.x + threadIdx.x;
  if (splat >= splats) return;
  const int* box = boxes + 4 * splat;
  long long place = splat == 0 ? 0 : ends[splat - 1];
  for (int y = box[1]; y < box[3]; ++y) {
    for (int x = box[0]; x < box[2] && place < room; ++x, ++place) {
      keys[place] = static_cast<long long>(y * columns + x) << 32 | __float_as_uint(depths[splat]);
      owners[place] = splat;
    }
  }
}

template <int Room>
struct Batch {
  int ids[kBatch];
  float splats[kBatch][6];
  float features[kBatch][Room];

  __device__ int load(const int* order, int first, int end, const float* all_splats, const float* all_features,
                      int channels) {
    const int count = end - first < kBatch ? end - first : kBatch;
    __syncthreads();
    if (const int i = threadIdx.x; i < count) {
      const int id = ids[i] = order[first + i];
      for (int k = 0; k < 6; ++k) splats[i][k] = all_splats[6 * id + k];
      for (int c = 0; c < channels; ++c) features[i][c] = all_features[channels * id + c];
    }
    __syncthreads();
    return count;
  }
};

struct Hit {
  float dx, dy, falloff, alpha;

  __device__ Hit(const float* splat, int tile, int columns)
      : dx(tile % columns * kSide + threadIdx.x % kSide + 0.5F - splat[0]),
        dy(tile / columns * kSide + threadIdx.x / kSide + 0.5F - splat[1]),
        falloff(expf(-0.5F * (splat[2] * dx * dx + splat[4] * dy * dy) - splat[3] * dx * dy)),
        alpha(splat[5] * falloff < kFaintest ? 0 : splat[5] * falloff) {}
};

/// Where a block's own value of a channel lies, in an array by piece or tile, channel and pixel.
__device__ inline long long place_of(int block, int channels, int channel) {
  return (static_cast<long long>(block) * channels + channel) * kPixels + threadIdx.x;
}

// A piece is three numbers: its tile, and its range in `order`.
#define PIECE_ARGUMENTS \
  const int *pieces, const int *order, const float *splats, const float *features, int columns, int channels

/// Gives each piece's colours and transmittance, as if nothing lay in front of it.
template <int Room>
__device__ void blend(PIECE_ARGUMENTS, float* colours, float* clears) {
  __shared__ Batch<Room> batch;
  const int* piece = pieces + 3 * blockIdx.x;
  float colour[Room] = {};
  float clear = 1;
  for (int first = piece[1]; first < piece[2]; first += kBatch) {
    const int count = batch.load(order, first, piece[2], splats, features, channels);
    for (int i = 0; i < count; ++i) {
      const Hit hit(batch.splats[i], piece[0], columns);
      if (hit.alpha == 0) continue;
#pragma unroll
      for (int c = 0; c < Room; ++c) colour[c] += hit.alpha * clear * batch.features[i][c];
      clear *= 1 - hit.alpha;
    }
  }
#pragma unroll
  for (int c = 0; c < Room; ++c) colours[place_of(blockIdx.x, Room, c)] = colour[c];
  clears[place_of(blockIdx.x, 1, 0)] = clear;
}

extern "C" __global__ void blend_camera(PIECE_ARGUMENTS, float* colours, float* clears) {
  blend<kCameraChannels>(pieces, order, splats, features, columns, channels, colours, clears);
}

extern "C" __global__ void blend_lidar(PIECE_ARGUMENTS, float* colours, float* clears) {
  blend<kLidarChannels>(pieces, order, splats, features, columns, channels, colours, clears);
}

/// A block for each tile. Turns each piece's transmittance into that in front of it, and its colours into those of
/// itself and all behind it, as the pixel sees them. The first piece's are then the image.
extern "C" __global__ void join_pieces(const int* firsts, int channels, float* colours, float* clears) {
  const int first = firsts[blockIdx.x];
  const int end = firsts[blockIdx.x + 1];
  float in_front = 1;
  for (int piece = first; piece < end; ++piece) {
    const float own = clears[place_of(piece, 1, 0)];
    clears[place_of(piece, 1, 0)] = in_front;
    in_front *= own;
  }
  for (int c = 0; c < channels; ++c) {
    float sum = 0;
    for (int piece = end - 1; piece >= first; --piece) {
      sum += clears[place_of(piece, 1, 0)] * colours[place_of(piece, channels, c)];
      colours[place_of(piece, channels, c)] = sum;
    }
  }
}

__device__ inline void add_for_warp(float* total, float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(kWholeWarp, value, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

#define BACKWARD_ARGUMENTS \
  PIECE_ARGUMENTS, const float *colours, const float *clears, const float *d_image, float *d_splats, float *d_features
#define BACKWARD_VALUES \
  pieces, order, splats, features, columns, channels, colours, clears, d_image, d_splats, d_features

/// `channels` may be anything up to `Room`, which decides the registers and shared memory that it takes.
template <int Room>
__device__ void backward(BACKWARD_ARGUMENTS) {
  __shared__ Batch<Room> batch;
  const int* piece = pieces + 3 * blockIdx.x;
  if (piece[1] >= piece[2]) return;
  float behind[Room];
  float d_colour[Room];
#pragma unroll
  for (int c = 0; c < Room; ++c) {
    behind[c] = c < channels ? colours[place_of(blockIdx.x, channels, c)] : 0;
    d_colour[c] = c < channels ? d_image[place_of(piece[0], channels, c)] : 0;
  }
  float clear = clears[place_of(blockIdx.x, 1, 0)];
  for (int first = piece[1]; first < piece[2]; first += kBatch) {
    const int count = batch.load(order, first, piece[2], splats, features, channels);
    for (int i = 0; i < count; ++i) {
      const float* splat = batch.splats[i];
      const Hit hit(splat, piece[0], columns);
      if (!__any_sync(kWholeWarp, hit.alpha != 0)) continue;
      const float weight = hit.alpha * clear;
      const float uncovered = 1 / (1 - hit.alpha);
      float d_alpha = 0;
#pragma unroll
      for (int c = 0; c < Room; ++c) {
        if (c >= channels) break;
        behind[c] -= weight * batch.features[i][c];
        d_alpha += d_colour[c] * (clear * batch.features[i][c] - uncovered * behind[c]);
        add_for_warp(d_features + channels * batch.ids[i] + c, weight * d_colour[c]);
      }
      clear *= 1 - hit.alpha;
      const float d_power = d_alpha * hit.alpha;
      float* d_splat = d_splats + 6 * batch.ids[i];
      add_for_warp(d_splat + 0, d_power * (splat[2] * hit.dx + splat[3] * hit.dy));
      add_for_warp(d_splat + 1, d_power * (splat[3] * hit.dx + splat[4] * hit.dy));
      add_for_warp(d_splat + 2, -0.5F * d_power * hit.dx * hit.dx);
      add_for_warp(d_splat + 3, -d_power * hit.dx * hit.dy);
      add_for_warp(d_splat + 4, -0.5F * d_power * hit.dy * hit.dy);
      add_for_warp(d_splat + 5, hit.alpha == 0 ? 0 : d_alpha * hit.falloff);
    }
  }
}

extern "C" __global__ void backward_any(BACKWARD_ARGUMENTS) { backward<kLidarChannels>(BACKWARD_VALUES); }

extern "C" __global__ void __launch_bounds__(kPixels, 4) backward_camera(BACKWARD_ARGUMENTS) {
  backward<kCameraChannels>(BACKWARD_VALUES);
}

extern "C" __global__ void __launch_bounds__(kPixels, 2) backward_lidar(BACKWARD_ARGUMENTS) {
  backward<kLidarChannels>(BACKWARD_VALUES);
}
