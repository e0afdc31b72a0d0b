"""A CuPy solver for Laplace's equation that tests for convergence after every sweep."""

import cupy


def sweep(grid: cupy.ndarray) -> cupy.ndarray:
    smoothed = grid.copy()
    smoothed[1:-1, 1:-1] = 0.25 * (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:])
    return smoothed


def has_converged(old: cupy.ndarray, new: cupy.ndarray) -> bool:
    return float(cupy.abs(new - old).max()) < 1e-5


def main() -> None:
    grid = cupy.zeros((512, 512), dtype=cupy.float32)
    grid[0, :] = 1
    for _ in range(2000):
        old, grid = grid, sweep(grid)
        if has_converged(old, grid):
            break
    print(f"mean {float(grid.mean()):.5f}")


if __name__ == "__main__":
    main()
