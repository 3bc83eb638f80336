#include "common/http/h1/websocket.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

bool websocket_make_key(char key[WEBSOCKET_KEY_SIZE])
{
    uint8_t nonce[16];
    return RAND_bytes(nonce, sizeof nonce) == 1 &&
           EVP_EncodeBlock((uint8_t *)key, nonce, sizeof nonce) > 0;
}

bool websocket_accept_for(struct span key, char accept[WEBSOCKET_ACCEPT_SIZE])
{
    uint8_t text[] = "........................258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    if (key.len != WEBSOCKET_KEY_SIZE - 1)
        return false;
    memcpy(text, key.data, key.len);
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t len;
    return EVP_Q_digest(NULL, "SHA1", NULL, text, sizeof text - 1, digest, &len) == 1 &&
           EVP_EncodeBlock((uint8_t *)accept, digest, (int)len) > 0;
}
