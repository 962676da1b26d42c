// Solves a Poisson problem with three of ViennaCL's solvers. Every OpenCL call is the library's.
#define VIENNACL_WITH_OPENCL
#include <cstdio>
#include <map>
#include <vector>
#include <viennacl/compressed_matrix.hpp>
#include <viennacl/linalg/bicgstab.hpp>
#include <viennacl/linalg/cg.hpp>
#include <viennacl/linalg/gmres.hpp>

namespace la = viennacl::linalg;

int main() {
  const unsigned side = 96, size = side * side;
  std::vector<std::map<unsigned, double>> rows(size);
  for (unsigned row = 0; row < size; row++) {
    rows[row][row] = 4.2;
    for (unsigned step : {1u, side}) {
      if (row >= step) {
        rows[row][row - step] = rows[row - step][row] = -1;
      }
    }
  }
  viennacl::compressed_matrix<double> matrix(size, size);
  viennacl::copy(rows, matrix);
  viennacl::vector<double> load = viennacl::scalar_vector<double>(size, 1);
  for (auto solution :
       {la::solve(matrix, load, la::cg_tag()), la::solve(matrix, load, la::bicgstab_tag()),
        la::solve(matrix, load, la::gmres_tag())}) {
    std::printf("%.6g\n", double(la::norm_2(solution)));
  }
}
