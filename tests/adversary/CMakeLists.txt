set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB game_sources CONFIGURE_DEPENDS *.c)
list(FILTER game_sources EXCLUDE REGEX "/main\\.c$")
add_library(game STATIC ${game_sources})
target_link_libraries(game PUBLIC support)
target_link_options(game INTERFACE LINKER:--wrap=EVP_CipherInit_ex2)

add_executable(adversary main.c)
target_link_libraries(adversary PRIVATE game)
add_test(NAME adversary COMMAND adversary)
add_custom_target(adversaries DEPENDS adversary)

# The adversary again, with one fix taken out of a copy of one file of src/. It has to find the hole.
# It plays on from `seed`, the first game that shows it; a change to the games only makes that slower.
function(reopen_hole name seed file fix without promise)
  set(source ${PROJECT_SOURCE_DIR}/src/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(FIND "${text}" "${fix}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "src/${file} no longer has the fix for ${name}: ${fix}")
  endif()
  string(REPLACE "${fix}" "${without}" text "${text}")
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/holes/${name}.c)
  file(WRITE ${copy}.new "${text}")
  configure_file(${copy}.new ${copy} COPYONLY)
  set_source_files_properties(${copy} PROPERTIES COMPILE_OPTIONS -Wno-unused)

  # The copy is linked before the library, which then has nothing to add from the original.
  add_executable(adversary-${name} main.c ${copy})
  target_link_libraries(adversary-${name} PRIVATE game)
  add_dependencies(adversaries adversary-${name})
  add_test(NAME adversary-finds-${name} COMMAND adversary-${name} 100000 ${seed} "${promise}")
  set_tests_properties(adversary-finds-${name} PROPERTIES
                       PASS_REGULAR_EXPRESSION "broken promise: ${promise}")
endfunction()

set(filtered "what is released has passed every honest filter")
set(culprit "the suspects hold a culprit")
reopen_hole(spliced-streams 791 common/channel/channel.c
  "window_admit(&channel->window, number)"
  "at_end(channel) ? window_admit(&channel->window, number) : WINDOW_NEW" "${filtered}")
reopen_hole(false-head 3420 middlebox/filter/instance.c
  "part->inspected |= part->type == PART_HEAD" "(void)0" "${filtered}")
reopen_hole(provoked-answer 683 common/audit/record/verifier_hearsay.c
  "!span_equal(digest, span_of(verifier->request_digest, RECORD_DIGEST_SIZE))" "false"
  "an answer is to the request that was sent")
reopen_hole(framed-certificate 53 common/audit/handshake/path_check.c
  "checker->error->check != CHECK_INTERNAL)\n        checker->error->suspects"
  "checker->error->check == CHECK_ATTESTATION)\n        checker->error->suspects" "${culprit}")
reopen_hole(framed-responder 1694 common/audit/record/verifier_source.c
  "verifier->authors |= suspects_between(1, source)" "(void)0" "${culprit}")
reopen_hole(unfinished-entry 1908 common/channel/exchange.c
  "!record_log_split(self->record.log, MIDDLEBOXES_MAX, &history)"
  "!record_log_split(self->record.log, MIDDLEBOXES_MAX, &history) && (history.count = 0)" "${culprit}")
reopen_hole(insertion-ahead 747 common/audit/record/verifier_source.c
  "verifier->held_type = PART_DATA" "(void)0" "a cheat's bytes are not released")
reopen_hole(padded-undo 1 common/audit/record/undo.c
  "touched->fields[i].action = action" "touched->fields[i].action = CHANGE_CHANGE"
  "every change is reported, as what it is")
reopen_hole(unasked-range 1843 common/audit/record/verifier.c
  "!verifier_check_status(verifier, error)" "false" "a 206 or a 304")
reopen_hole(unwitnessed-hold 13898 middlebox/inspect/inspector.c
  "part->inspected = true;\n    inspector->parts++" "inspector->parts++"
  "what an inspector would refuse is not released")
reopen_hole(stale-witness 1 common/audit/record/verifier.c
  "ENTRY_WRITE)\n            shown = 0" "ENTRY_WRITE)\n            (void)0"
  "a witness was shown what is released")
reopen_hole(unstated-forwarding 10 common/channel/send.c
  "buf_put_uint(statement, 1, ANSWER_FORWARDED)" "(void)0"
  "what an honest middlebox answered has not reached the server")
reopen_hole(rewrite-ahead 174 middlebox/inspect/rewrite.c
  "rewriter->warns = spool_left" "rewriter->warns = false && spool_left"
  "a cheat's bytes are not released")
reopen_hole(denied-sharing 6 common/audit/handshake/path_check_segments.c
  "near->shared != far->shared" "false" "a segment with an honest end is shown as it is")

# These take out a check of seals.
reopen_hole(retargeted-seal 156 common/audit/seals.c
  "direction == DIRECTION_REQUEST && span_starts(name, \":\")" "false"
  "a request with seals keeps its pseudo-fields")
reopen_hole(insertion-in-seal 101 common/audit/findings.c
  "seals_hide_body(seals, change->direction)" "false" "a sealed part is released as it was sent")
reopen_hole(sealed-name-in-answer 57 common/audit/record/verifier_seals.c
  "check_unsealed(verifier, part->payload, source, error)" "true"
  "a middlebox's answer holds no sealed name")
reopen_hole(repeated-nonce 8 common/channel/channel.c
  "window_admit(&channel->window, number)"
  "at_end(channel) ? WINDOW_NEW : window_admit(&channel->window, number)"
  "no key and nonce seal twice")
