# cmake -B build -DCMAKE_PREFIX_PATH="$(python -c 'import thops; print(thops.cmake_prefix_path())')"
# cmake --build build && build/tour
cmake_minimum_required(VERSION 3.25)
project(tour LANGUAGES CXX)

find_package(thops REQUIRED)
add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE thops::thops)
