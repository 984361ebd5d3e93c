set(sources prompt_file_test.cpp tokenizer_test.cpp)
add_executable(text_tests ${sources})
target_link_libraries(text_tests PRIVATE catch_main cobatch_harness)
target_compile_definitions(text_tests PRIVATE COBATCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
cobatch_group_by_folder(text_tests ${sources})
add_test(NAME text COMMAND text_tests)

add_test(NAME cli_tokenize COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_tokenize.py)
set_tests_properties(cli_tokenize PROPERTIES ENVIRONMENT COBATCH=$<TARGET_FILE:cobatch>)
