// meshoptimizer: indexes, reorders, simplifies, clusters and encodes a terrain.
#include "../common/workload.h"
#include <meshoptimizer.h>
#include <vector>

struct Vertex {
  float x, y, z;
};
using Indices = std::vector<unsigned>;

static std::vector<Vertex> terrain(int side) {
  std::vector<Vertex> grid, corners;
  for (int i = 0; i < side * side; i++) {
    float height = i > side ? (grid[i - 1].z + grid[i - side].z) / 2 : 0;
    grid.push_back({float(i % side), float(i / side), height + below(100) / 100.f - 0.5f});
  }
  for (int i = 0; i < side * (side - 1); i++)
    if (i % side != side - 1 && below(200))
      for (int offset : {0, 1, side, 1, side + 1, side}) corners.push_back(grid[i + offset]);
  return corners;
}

static void encode(const Indices &indices, const std::vector<Vertex> &vertices) {
  Indices decoded(indices.size());
  std::vector<Vertex> points(vertices.size());
  std::vector<unsigned char> bytes(meshopt_encodeIndexBufferBound(indices.size(), vertices.size()) +
                                   meshopt_encodeVertexBufferBound(vertices.size(), sizeof(Vertex)));
  size_t size = meshopt_encodeIndexBuffer(bytes.data(), bytes.size(), indices.data(), indices.size());
  REQUIRE(meshopt_decodeIndexBuffer(decoded.data(), decoded.size(), bytes.data(), size) == 0);
  mix(size);
  size = meshopt_encodeVertexBuffer(bytes.data(), bytes.size(), vertices.data(), vertices.size(), sizeof(Vertex));
  REQUIRE(meshopt_decodeVertexBuffer(points.data(), points.size(), sizeof(Vertex), bytes.data(), size) == 0);
  mix(size);
}

int main(int argc, char **argv) {
  const size_t stride = sizeof(Vertex);
  for (int round = 0, scale = start(argc, argv); round < scale * 6; round++) {
    std::vector<Vertex> corners = terrain(60 + round % 3 * 30);
    size_t count = corners.size();
    Indices indices(count);
    std::vector<Vertex> vertices(meshopt_generateVertexRemap(indices.data(), nullptr, count, corners.data(), count, stride));
    meshopt_remapVertexBuffer(vertices.data(), corners.data(), count, stride, indices.data());
    const float *positions = &vertices[0].x;
    unsigned *list = indices.data();
    for (int level = 0; level < 3; level++) {
      meshopt_optimizeVertexCache(list, list, count, vertices.size());
      meshopt_optimizeOverdraw(list, list, count, positions, vertices.size(), stride, 1.05f);
      std::vector<meshopt_Meshlet> meshlets(meshopt_buildMeshletsBound(count, 64, 124));
      Indices members(meshlets.size() * 64);
      std::vector<unsigned char> triangles(meshlets.size() * 124 * 3);
      mix(meshopt_buildMeshlets(meshlets.data(), members.data(), triangles.data(), list, count, positions, vertices.size(),
                                stride, 64, 124, 0.25f));
      encode(indices, vertices);
      count = meshopt_simplify(list, list, count, positions, vertices.size(), stride, count / 9 * 3, 0.05f, 0, nullptr);
      indices.resize(count);
    }
  }
  return finish();
}
