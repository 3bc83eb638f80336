/* For the programs that only have to link. */
int main(void)
{
    return 0;
}
